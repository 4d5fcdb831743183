//! The Compose stack on a Docker engine, installed as a user would. Every address that a test or
//! its stack is pointed at is a container or a server of that test's own.
//!
//! The third-party images are stand-ins, which need `.ci/install`. This uses the real ones:
//!
//! ```sh
//! PLANCK_TEST_IMAGES=real cargo test -p stack-tests -- --ignored
//! ```
#![allow(clippy::unwrap_used, reason = "these are tests")]

mod autopilot;
mod boundary;
mod containers;
mod guards;
mod installer;
mod outages;
mod postgres;
mod support;
mod tools;

use support::{Keepsakes, Stack};

/// One test, since each start of a stack costs a minute.
#[tokio::test]
#[ignore = "needs Docker"]
async fn a_new_stack_works_confines_its_agents_and_recovers() {
    let stack = &Stack::new();
    stack.write(".planck/skills/tides/SKILL.md", "Read the tide tables first.");
    guards::plant_the_application_s_key(stack);
    stack.install();
    tools::one_prompt_uses_every_satellite(stack).await;
    tools::agents_have_their_tools_and_make_the_user_s_files(stack).await;
    containers::all_are_bounded_and_one_port_is_published(stack);
    containers::a_release_of_beads_with_another_sum_is_refused(stack);
    boundary::the_workbench_reaches_the_vault_alone(stack).await;
    boundary::the_vault_opens_neither_the_stack_nor_itself(stack).await;
    boundary::only_three_services_have_a_way_out(stack);
    guards::no_planted_key_is_found(stack).await;
    guards::what_guards_an_agent_cannot_be_changed(stack).await;
    guards::the_application_s_key_is_a_placeholder(stack).await;

    let kept = Keepsakes::make(stack).await;
    outages::each_service_is_missed_and_comes_back(stack).await;
    kept.verify(stack).await;
    stack.compose(&["down"]).ok();
    postgres::takes_over_the_conversations(stack).await;
    kept.verify(stack).await;
    assert_eq!(stack.host.model.rejections(), [""; 0]);
}
