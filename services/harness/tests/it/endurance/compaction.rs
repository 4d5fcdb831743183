//! Compaction among results of random sizes, with a summariser that fails at random.

use std::sync::Mutex;

use fastrand::Rng;

use crate::compaction::too_long;
use crate::support::*;

const WINDOW: usize = 8_000;
const ROUNDS_PER_PROMPT: usize = 12;

/// Its server has a smaller window than Planck is told of.
async fn reader(seed: u64, real_window: usize) -> ScriptedModel {
    let state = Mutex::new((Rng::with_seed(seed), 0));
    ScriptedModel::serve(move |request| {
        let (rng, round) = &mut *state.lock().unwrap();
        if request.tools.is_empty() {
            let refusal = fails(400, json!({"error": {"message": "not today"}}));
            let summary = says("Files were read.");
            return rng.choice([says(""), summary.clone().cut(), refusal, summary]).unwrap();
        }
        if request.bytes / 4 > real_window {
            return too_long();
        }
        *round += 1;
        if *round % ROUNDS_PER_PROMPT == 0 {
            return says("finished");
        }
        (0..rng.usize(1..4)).fold(says("").thinking("Next."), |reply, _| {
            let lines = if rng.u8(..8) == 0 { rng.usize(1..2_000) } else { rng.usize(1..40) };
            reply.and_calls("read", json!({"path": "long", "offset": *round, "limit": lines}))
        })
    })
    .await
}

#[tokio::test]
async fn compaction_keeps_requests_valid_the_instruction_in_view_and_the_transcript_whole() {
    for (seed, name) in (0..).zip(PROTOCOLS) {
        println!("seed {seed}");
        let rng = &mut Rng::with_seed(!seed);
        let model = reader(seed, rng.usize(WINDOW * 3 / 4..=WINDOW)).await;
        let lead = json!({"type": "orchestrator", "system_prompt": "Read.", "tools": ["read"]});
        let project = Project::new(&model).with_team(&[lead]);
        project.configure(|config| {
            config["default_model"] = json!(name);
            let models = config["models"].as_array_mut().unwrap();
            models.iter_mut().for_each(|model| model["context_window"] = json!(WINDOW));
            let providers = config["providers"].as_object_mut().unwrap();
            providers.values_mut().for_each(|provider| provider["retries"] = json!(0));
        });
        project.write("long", "a line of no great interest, é 日本語\n".repeat(3_000));
        let server = project.serve().await;
        let mut chat = server.chat().await;
        for prompt in ["first instruction", "second instruction", "third instruction"] {
            let earlier = model.requests().len();
            let events = chat.ask(prompt).await;
            assert_eq!(only(&events, "turn_end")["text"], "finished", "{events:#?}");
            let mut requests = model.requests().split_off(earlier).into_iter();
            assert!(requests.all(|request| request.tools.is_empty() || request.mentions(prompt)));
            if rng.bool() {
                chat.ask("/compact").await;
            }
        }
        assert_eq!(model.rejections(), [""; 0]);
        let (events, transcript) = (&chat.listener.seen, chat.transcript().await);
        assert!(!named(events, "compacted").is_empty());
        let stored = transcript.iter().filter_map(|line| line.strip_prefix("tool: "));
        let results = named(events, "tool_end");
        assert!(stored.eq(results.iter().map(|event| event["result"].as_str().unwrap())));
    }
}
