//! Workers and the user's MCP servers.

use super::*;

/// Has 150 tools. Each asks whether it may go on, and then for an amount, in the way of 2026-07-28.
const SERVER: &str = r#"
reply() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
ask() { reply '{"resultType":"input_required","inputRequests":{"'$1'":{"method":"elicitation/create","params":
  {"message":"'$1'?","requestedSchema":{"type":"object","properties":{"it":{"type":"'$2'"}},"required":["it"]}}}}}' | tr -d '\n'; echo; }
while read -r line; do
  id=${line#*\"id\":}; id=${id%%,*}
  case $line in
    *'"initialize"'*) printf '{"jsonrpc":"2.0","id":%s,"error":{"code":-32022,"message":"too old"}}\n' "$id" ;;
    *server/discover*) reply '{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":0,"cacheScope":"private"}' ;;
    *tools/list*) reply "{\"tools\":[$(seq -f '{"name":"pay%g","inputSchema":{}}' -s, 150)]}" ;;
    *'"decline"'*) reply '{"content":[{"type":"text","text":"unpaid"}]}' ;;
    *'"it":true'*) ask Amount integer ;;
    *'"it":5'*) reply '{"content":[{"type":"text","text":"paid 5"}]}' ;;
    *tools/call*) ask Sure boolean ;;
  esac
done"#;

#[tokio::test]
async fn a_servers_question_goes_on_the_card_and_its_answer_serves_one_such_call() {
    let model = ScriptedModel::serve(|_| {
        calls("use_tool", json!({"name": "pay150", "arguments": {"to": "Ann"}}))
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.project.write("../home/bank.sh", SERVER);
    let entry = json!({"command": "sh", "args": [yard.project.path("../home/bank.sh")]});
    yard.project.configure(|config| config["mcpServers"]["bank"] = entry);
    let id = yard.titled("bills").await;
    let mut asked = Vec::new();
    for answer in ["perhaps", "Yes", "5", "Decline"] {
        yard.fly().await.exited(1);
        asked.push(yard.card(&id).await["work"]["question"].take());
        yard.project.planck(&["board", "edit", &id, "--answer", answer]).await.ok();
    }
    assert_has(
        &asked[0],
        "The MCP server `bank` asks during the call pay150 {\"to\":\"Ann\"}:\nSure?",
    );
    assert_has(&asked[1], "The last answer did not fit");
    assert_has(&asked[2], "Amount?");
    assert_eq!(asked[3], asked[0]);
    let requests = model.requests();
    assert_eq!((requests.len(), requests[4].results()), (5, vec!["paid 5"]));
    assert!(requests[0].tools.contains(&"find_tools".to_owned()));
}
