//! What becomes of HTML.

use super::{assert_lacks, body, fetch, refusal, start};
use crate::support::{assert_has, json};

fn prose(paragraphs: usize) -> String {
    "<p>The tide rises twice a day, and the harbour master writes down its height, its hour and \
     the wind, so that the pilots can plan the week ahead.</p>"
        .repeat(paragraphs)
}

#[tokio::test]
async fn an_article_keeps_its_code_tables_and_links_and_loses_what_surrounds_it() {
    let (site, batteries, _project) = start().await;
    let prose = prose(6);
    let url = site.page(
        "/guide/tides",
        format!(
            r##"<!doctype html><title> Tides &amp; winds </title>
        <base href="/v2/"><style>p {{ color: red }}</style><script>var tracker;</script>
        <nav><a href="/">Home</a></nav><div class="sidebar"><a href="/buy">Buy our boats</a></div>
        <div class="post"><h2>Reading them<a href="#reading">¶</a></h2>{prose}
        <p>Set max_wave_height, and see <a href="tables?a=1&amp;b=2" title="noise">the tables</a> or
        <code><a href="../api">Tide::new</a></code>. <span hidden>Unseen words</span></p>
        <pre><code class="hljs language-rust"><span class="comment">// high</span>
if a &lt; b {{
    <a href="/rise">rise</a>();
}}</code></pre>
        <table><tr><th>Port</th><th>Height</th></tr><tr><th>Brest</th><td>7 | 8</td></tr></table>
        <p><img src="chart.png" alt="Chart"> <img src="data:image/png;base64,AAAA" alt="Inline">
        <a href="data:text/plain,AAAA">Save</a> <a href="javascript:go()">Go</a></p>{prose}</div>
        <div id="comments"><p>First post!</p></div><footer>All rights reserved</footer>"##
        ),
    );
    let page = fetch(&batteries, &url).await;
    assert!(page.starts_with(&format!("URL: {url} (fetched now)\nTitle: Tides & winds\nNote: ")));
    for kept in [
        "## Reading them\n",
        "Set max_wave_height, ",
        &format!("[`Tide::new`]({})", site.url("/api")),
        &format!("[the tables]({})", site.url("/v2/tables?a=1&b=2")),
        "```rust\n// high\nif a < b {\n    rise();\n}\n```",
        "| Port | Height |\n| --- | --- |\n| Brest | 7 \\| 8 |\n",
        &format!("![Chart]({}) Inline Save Go", site.url("/v2/chart.png")),
    ] {
        assert_has(&page, kept);
    }
    for lost in ["Home", "boats", "First post", "rights", "tracker", "color", "AAAA", "Unseen"] {
        assert_lacks(&page, lost);
    }
}

#[tokio::test]
async fn text_that_is_taken_for_clutter_is_named_and_can_be_had() {
    let (site, batteries, _project) = start().await;
    let prose = prose(6);
    for (path, html) in [
        ("/ad", format!("{prose}<div class='ad'>Sloop for sale</div>")),
        (
            "/replies",
            format!("<div>{prose}</div><div class='comments'><p>Sloop for sale</p></div>"),
        ),
        ("/beside", format!("<main>{prose}</main><div>Sloop for sale</div>")),
    ] {
        let url = site.page(path, html);
        let page = fetch(&batteries, &url).await;
        assert_has(&page, "Note: Text that looks like menus, comments or ads is left out");
        assert_lacks(&page, "Sloop");
        let whole = batteries.ok("web_fetch", json!({"url": url, "whole": true})).await;
        assert_has(&whole, "Sloop for sale");
        assert_lacks(&whole, "Note:");
    }
    assert_lacks(&fetch(&batteries, &site.page("/plain", prose)).await, "Note:");
}

#[tokio::test]
async fn code_and_tables_survive_the_markup_of_common_generators() {
    let (site, batteries, _project) = start().await;
    let cases = [
        (
            "<a href='https://a.invalid/C_(b)'><p>two</p><p>lines</p></a>",
            "[two lines](<https://a.invalid/C_(b)>)",
        ),
        ("<pre>a *b*<br>  c</pre>", "```\na *b*\n  c\n```"),
        ("<pre class='rust'><code>/// ```\nfn a()</code></pre>", "````rust\n/// ```\nfn a()\n````"),
        (
            "<div class='highlight-python'><div class='highlight'><pre><span class='linenos'>1</span>x = 1</pre></div></div>",
            "```python\nx = 1\n```",
        ),
        (
            "<table><tr><td class='gutter'><pre>1\n2</pre><td><pre data-lang='sh'><div>a</div><div>b</div><button>Copy</button></pre></table>",
            "```sh\na\nb\n```",
        ),
        (
            "<table><tr><td>a<td>b<tr><td>c<td><p>d<p>e</table>",
            "|  |  |\n| --- | --- |\n| a | b |\n| c | d e |",
        ),
        (
            "<table><caption>Sums</caption><tr><th colspan=2>a<th>b<tr><td rowspan=2>1<td>2<td>3<tr><td>4<td>5</table>",
            "Sums\n\n| a |  | b |\n| --- | --- | --- |\n| 1 | 2 | 3 |\n|  | 4 | 5 |",
        ),
        ("<table><tr><td><h1>Layout</h1><td><p>only</table>", "# Layout\n\nonly"),
        ("<h2>Cell <button>Copy</button></h2><h2><button>Why?</button></h2>", "## Cell\n\n## Why?"),
        (
            "<div role=tablist><button role=tab>macOS</button><button role=tab>Linux</button></div><p role=tabpanel>brew<p role=tabpanel hidden>apt",
            "macOS\n\nLinux\n\nbrew\n\napt",
        ),
        ("<dl><dt><button aria-expanded=false>Why?</button><dd>Tides.</dl>", "Why?\n\nTides."),
        (
            "10<sup>3</sup> CO<sub>2</sub> <code>2<sup>8</sup></code>",
            "10<sup>3</sup> CO<sub>2</sub> `2^8`",
        ),
        (
            "<s>$9</s>$7 <span style='text-decoration: line-through'>$5</span>",
            r"~~\$9~~\$7 ~~\$5~~",
        ),
        (
            r"<math><mn>3</mn><annotation encoding='application/x-tex'>\frac34</annotation></math><span class='katex-html'>43</span>",
            r"`$\frac34$`",
        ),
        ("<math alttext='x_1^2'><mi>x</mi></math>", "`$x_1^2$`"),
        ("<p>Add <math><mfrac><mn>3</mn><mn>4</mn></mfrac></math>", "Add frac(3, 4)"),
        (
            "<ul><li><input type=checkbox checked>moor<li><input type=checkbox>sail</ul>",
            "- ☑ moor\n- ☐ sail",
        ),
        (
            "<table><tr><th><button>Fuel</button><th>Water<th>Ice<tr><td><svg aria-label=Yes></svg><td><svg><title>No</title></svg><td><i title=Soon></i></table>",
            "| Fuel | Water | Ice |\n| --- | --- | --- |\n| Yes | No | Soon |",
        ),
        (
            "<table><tr><th>Key<th>Default<th>Use<tr><td>depth<td><td><pre>a\n b</pre><tr><td>unit<td>m<td></table>",
            "Key: depth\n\nUse:\n\n```\na\n b\n```\n\n---\n\nKey: unit\n\nDefault: m",
        ),
        (
            "<blockquote>Go<footer>The pilot</footer></blockquote><aside class=note>Mind the bar</aside><aside><a href=/>Home</a></aside>",
            "> Go\n> \n> The pilot\n\nMind the bar",
        ),
    ];
    for (index, (html, markdown)) in cases.into_iter().enumerate() {
        let page = fetch(&batteries, &site.page(&format!("/{index}"), html)).await;
        assert_eq!(body(&page), markdown);
    }
}

#[tokio::test]
async fn pages_that_are_not_articles_come_out_whole() {
    let (site, batteries, _project) = start().await;
    let each = |item: fn(usize) -> String| (0..12).map(item).collect::<String>();
    let links = each(|n| format!("<li><a href='/{n}'>entry{n}.</a>"));
    let methods = each(|n| {
        format!("<div class='header'><h3><a href='/{n}'>entry{n}.</a></h3></div><p>Does it.</p>")
    });
    let pages = [
        format!("<div>{}</div><div><ul>{links}</ul></div>", prose(20)),
        format!("<main>{}{methods}</main>", prose(20)),
        format!("<h1>Contents</h1><nav><ul>{links}</ul></nav>"),
    ];
    for (index, html) in pages.iter().enumerate() {
        let page = fetch(&batteries, &site.page(&format!("/{index}"), html)).await;
        (0..12).for_each(|n| assert_has(&page, &format!("[entry{n}.]")));
    }
    assert_eq!(body(&fetch(&batteries, &site.page("/short", "<p>Closed.")).await), "Closed.");
    let moved =
        site.page("/moved", "<meta http-equiv=Refresh content='0; URL=new'><script></script>");
    let moved = fetch(&batteries, &moved).await;
    assert_has(&moved, &format!("redirects to <{}>", site.url("/new")));
    assert_lacks(&moved, "JavaScript");
}

#[tokio::test]
async fn a_label_costs_no_content_and_clutter_still_goes() {
    let (site, batteries, _project) = start().await;
    let prose = prose(20);
    let content = format!(
        "<h1>Moorings</h1><nav><a href=/>CLUTTER</a></nav><div class='ad-slot'>CLUTTER</div>
        <div>{prose}</div><div class='warning extra'>Never at ebb</div>
        <div><a href=/chart.zip>Download</a></div><div id='cookie-banner'>CLUTTER</div>
        <section id='social-events'><h2>Regatta</h2></section><div class='related-ports'>Brest</div>
        <section id='navigation'><h2>By the stars</h2></section>
        <ul class='share-buttons'><li><a href=/tell>CLUTTER</a></ul>"
    );
    let thread =
        format!("<div>{prose}</div><div class=comments><p class=comment>Use a longer line</div>");
    let all = ["# Moorings", "Never at ebb", "[Download]", "Regatta", "Brest", "By the stars"];
    let wrappers = ["main", "article", "div", "div class='has-sidebar'", "div class='sidebar ad'"];
    let mut pages = Vec::from(wrappers.map(|tag| (format!("<{tag}>{content}"), &all[..])));
    pages.extend(["main", "article"].map(|tag| (format!("<{tag}>{thread}"), &["longer line"][..])));
    for (index, (html, kept)) in pages.into_iter().enumerate() {
        let page = fetch(&batteries, &site.page(&format!("/{index}"), html)).await;
        kept.iter().for_each(|words| assert_has(&page, words));
        assert_lacks(&page, "CLUTTER");
    }
}

#[tokio::test]
async fn a_shell_with_some_text_is_known_to_need_scripts() {
    let (site, batteries, _project) = start().await;
    let signs = [
        "<noscript>Turn on JavaScript</noscript>",
        "<div id=root></div>",
        "<div hidden id=late>Rest</div>",
    ];
    for (index, sign) in signs.into_iter().enumerate() {
        for (paragraphs, is_shell) in [(1, true), (20, false)] {
            let html = format!("{}{sign}<script>start()</script>", prose(paragraphs));
            let page = fetch(&batteries, &site.page(&format!("/{index}/{paragraphs}"), html)).await;
            assert_eq!(page.contains("seems to need JavaScript"), is_shell, "{page}");
        }
    }
}

#[tokio::test]
async fn deep_nesting_is_read_up_to_a_limit_and_refused_past_it() {
    let (site, batteries, _project) = start().await;
    for tag in ["<div>", "<b>", "<table><tr><td>"] {
        let hostile = site.page("/hostile", tag.repeat(100_000) + "bottom");
        assert_has(&refusal(&batteries, &hostile).await, "nested more than 5000 elements deep");
    }
    let unclosed = site.page("/unclosed", "<font><span>word ".repeat(1_000) + "bottom");
    let page = fetch(&batteries, &unclosed).await;
    assert_eq!(body(&page), "word ".repeat(1_000) + "bottom");
}
