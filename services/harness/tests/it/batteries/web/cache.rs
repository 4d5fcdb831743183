//! The cache of pages, and paging through one.

use super::{Site, allow, body, fetch, project, refusal, start};
use crate::support::{assert_has, json};

#[tokio::test]
async fn a_page_is_cached_across_restarts_until_it_is_refreshed() {
    let (site, batteries, project) = start().await;
    let target = site.page("/new", "first");
    let url = site.redirect("/old", "new");
    assert_eq!(fetch(&batteries, &url).await, format!("URL: {target} (fetched now)\n\nfirst"));
    site.page("/new", "second");
    batteries.stop().await;
    let batteries = project.batteries().await;
    let cached = fetch(&batteries, &format!("{url}#part")).await;
    assert_has(&cached, &format!("URL: {target} (from the cache, "));
    assert_eq!((body(&cached), site.asked().len()), ("first", 2));
    let refreshed = batteries.ok("web_fetch", json!({"url": url, "refresh": true})).await;
    assert_eq!(body(&refreshed), "second");
    assert_eq!(body(&fetch(&batteries, &url).await), "second");
    assert_eq!(site.asked().len(), 4);
}

#[tokio::test]
async fn paging_reads_one_copy_even_of_a_page_that_expires_at_once() {
    let (site, batteries, _project) = start().await;
    let text: String = (0..300).map(|line| format!("línea {line}\n")).collect();
    let url = site.reply("/", 200, &[("cache-control", "public, max-age=0")], &text);
    let (mut read, mut offset) = (String::new(), Some(1));
    while let Some(line) = offset {
        let arguments = json!({"url": url, "offset": line});
        let page = batteries.call_as("web_fetch", arguments, json!({"max_bytes": 1000})).await;
        let page = page.unwrap();
        assert!(page.len() <= 1000);
        read += body(&page).split('[').next().unwrap();
        offset = page.split_once("offset=").map(|(_, n)| n.trim_end_matches(".]").parse().unwrap());
        site.file("/", "text/plain", "changed");
    }
    assert_eq!((read, site.asked().len()), (text, 1));
    assert_eq!(body(&fetch(&batteries, &url).await), "changed");
}

#[tokio::test]
async fn a_page_is_not_served_once_a_host_that_it_came_from_is_no_longer_allowed() {
    let (front, back) = (Site::start().await, Site::start().await);
    let url = front.redirect("/", &back.page("/", "internal"));
    let project = project(&[front.host(), back.host()]);
    let batteries = project.batteries().await;
    fetch(&batteries, &url).await;
    assert_has(&fetch(&batteries, &url).await, "from the cache");
    batteries.stop().await;
    for (kept, removed) in [(&front, &back), (&back, &front)] {
        allow(&project, &[kept.host()]);
        let error = refusal(&project.batteries().await, &url).await;
        assert_has(&error, &format!("\"{}\" to `allow_hosts`", removed.host()));
    }
}

#[tokio::test]
async fn a_page_fetched_with_a_login_is_not_served_without_it() {
    let (site, batteries, _project) = start().await;
    let url = site.page("/", "for members");
    fetch(&batteries, &url.replace("//", "//ann:dummy@")).await;
    site.reply("/", 401, &[], "");
    assert_has(&refusal(&batteries, &url).await, "401");
}

#[tokio::test]
async fn a_cache_that_cannot_be_written_fails_no_fetch() {
    let site = Site::start().await;
    let project = project(&[site.host()]);
    let settings = project.workspace().battery_settings().unwrap();
    let state = std::path::Path::new(settings["state_dir"].as_str().unwrap());
    std::fs::write(state.join("index"), "a file where its folder should be").unwrap();
    let (batteries, url) = (project.batteries().await, site.page("/", "words"));
    for _ in 0..2 {
        assert_eq!(fetch(&batteries, &url).await, format!("URL: {url} (fetched now)\n\nwords"));
    }
}
