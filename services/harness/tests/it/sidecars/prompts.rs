//! A server's prompts in the page.

use super::*;
use crate::browser::Browser;

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn a_prompt_and_its_argument_are_completed() {
    let model = ScriptedModel::sequence([says("Seen.")]).await;
    let project = Project::new(&model);
    let image = json!({"type": "image", "mimeType": "image/png", "data": PIXEL});
    let words = json!({"type": "text", "text": "Read the chart"});
    let got = json!({"messages": [{"role": "user", "content": words}, {"role": "user", "content": image}]});
    let cases = format!(
        r#"*prompts/list*) reply '{{"prompts":[{{"name":"chart","arguments":[{{"name":"sea"}}]}}]}}' ;;
        *completion/complete*) reply '{{"completion":{{"values":["North Sea"]}}}}' ;;
        *prompts/get*'"sea":"North Sea"'*) reply '{got}' ;;"#
    );
    project
        .add_script("ship", &script("", &[], &cases).replace(r#""tools":{}"#, r#""prompts":{}"#));
    let server = project.serve().await;
    let browser = Browser::open(server.link.as_str()).await;
    browser.write("#prompt", "/ship").await;
    for choice in ["/ship:chart", "North Sea"] {
        browser.shows("#completions b", choice).await;
        browser.click("#completions li").await;
    }
    browser.click("#send").await;
    browser.shows("main", "Seen.").await;
    let items = model.requests().remove(0).items;
    let image = Item::Image { media_type: "image/png".into() };
    assert_eq!(items, [Item::User("Read the chart".into()), image]);
}
