//! The whole morning in a browser: the inbox, a review of each card, rework and the merge.

use super::*;
use crate::driver::Browser;

const ESCAPE: &str = "\u{e00c}";

const PROJECT: &str = r#"mkdir ledger tests && touch ledger/__init__.py tests/__init__.py
echo __pycache__ >> .gitignore
cat > ledger/money.py <<'END'
"""Sums of money."""


def total(rows):
    """The sum of the rows' amounts."""
    return sum(row["amount"] for row in rows)
END
cat > tests/test_money.py <<'END'
import unittest

from ledger.money import total


class TotalTest(unittest.TestCase):
    def test_adds_the_rows(self):
        self.assertEqual(total([{"amount": 1.25}, {"amount": 2.125}]), 3.375)
END"#;

const ROUND: &str = r#"cat > ledger/money.py <<'END'
"""Sums of money."""

from decimal import ROUND_HALF_EVEN, Decimal

CENT = Decimal("0.01")


def total(rows):
    """The sum of the rows' amounts, in whole cents."""
    # Round once, at the end, so that the errors of many small rows cannot add up.
    exact = sum((Decimal(str(row["amount"])) for row in rows), Decimal(0))
    return float(exact.quantize(CENT, ROUND_HALF_EVEN))
END
sed -i s/3.375/3.38/ tests/test_money.py"#;

const DATES: &str = r#"cat > ledger/dates.py <<'END'
from datetime import date


def parse(text):
    return date.fromisoformat(text)
END
cat > tests/test_dates.py <<'END'
import unittest

from ledger.dates import parse


class ParseTest(unittest.TestCase):
    def test_reads_a_day(self):
        self.assertEqual(parse("2024-02-29").day, 29)
END"#;

/// Each card's title, its worker's command, and its worker's summary.
const NIGHT: [(&str, &str, &str); 4] = [
    ("Parse ISO dates", DATES, "Adds `parse`, with a test."),
    (
        "Round totals to whole cents",
        ROUND,
        "`total` now adds exact decimals and rounds once. The old test expected a \
         fraction of a cent.",
    ),
    ("Cache exchange rates", "echo 'RATES = {}' > ledger/rates.py", "Keeps the rates in memory."),
    ("Show the age of a rate", "echo 'from . import rates' > ledger/age.py", "Shows it."),
];

fn worker(request: &Request) -> Reply {
    let (id, title) = bead_of(request);
    let (_, work, summary) = NIGHT.into_iter().find(|(known, ..)| *known == title).unwrap();
    let asked = "ledger/dates.py:5: Strip spaces first";
    let is_rework = matches!(&request.items[0], Item::User(task) if task.contains(asked));
    match request.results().len() {
        0 if is_rework => bash("sed -i 's/format(text)/format(text.strip())/' ledger/dates.py"),
        0 => bash(work),
        _ if is_through(request) => says("Done."),
        _ => calls("bd_done", json!({"id": id, "reason": summary})),
    }
}

/// A person at a desk, who uses the keys, or at a phone, who taps.
struct Reviewer {
    browser: Browser,
    has_phone: bool,
}

impl Reviewer {
    async fn perform(&self, input: Value) {
        self.browser.post("/actions", json!({"actions": [input]})).await;
    }

    async fn choose(&self, key: &str) {
        let control = format!("[data-key={key}]:not(:disabled)");
        if self.has_phone {
            return self.browser.click(&control).await;
        }
        self.browser.counts(&format!("{control}, #choices:enabled"), 2).await;
        let strokes = ["keyDown", "keyUp"].map(|stroke| json!({"type": stroke, "value": key}));
        self.perform(json!({"type": "key", "id": "keys", "actions": strokes})).await;
    }

    /// A mouse has to hit the line's number, and a thumb only the line.
    async fn pick_line(&self, number: &str) {
        if !self.has_phone {
            return self.browser.click(number).await;
        }
        let line = format!("document.querySelector({}).nextSibling", json!(number));
        self.browser.eval(&format!("{line}.scrollIntoView({{block: 'center'}})")).await;
        let tap = json!([
            {"type": "pointerMove", "origin": self.browser.eval(&line).await, "x": 0, "y": 0},
            {"type": "pointerDown", "button": 0},
            {"type": "pointerUp", "button": 0},
        ]);
        let touch = json!({"pointerType": "touch"});
        self.perform(
            json!({"type": "pointer", "id": "thumb", "parameters": touch, "actions": tap}),
        )
        .await;
    }

    async fn is_at(&self, title: &str, progress: &str) {
        self.browser.shows("h1", title).await;
        self.browser.shows("#progress", progress).await;
        self.browser.counts("#choices:enabled", 1).await;
    }

    async fn looks(&self, name: &str) {
        self.browser.assert_no_sideways_scrolling().await;
        let size = if self.has_phone { "phone" } else { "desktop" };
        self.browser.assert_no_errors(&format!("morning-{size}-{name}")).await;
    }
}

async fn night(model: &ScriptedModel) -> (Yard, Vec<String>) {
    let yard = Yard::in_git(model).await;
    yard.sh(PROJECT).await;
    yard.commit().await;
    let price = json!({"input": 3, "output": 15});
    yard.project.configure(|config| config["models"][0]["price"] = price);
    let check = |name| format!("python3 -m unittest tests.test_{name}");
    let description = "Invoices show totals such as 3.375. Round them as a bank would.";
    let mut ids = vec![
        yard.add(json!({"title": NIGHT[0].0, "check": check("dates")})).await,
        yard.add(json!({"title": NIGHT[1].0, "check": check("money"), "description": description}))
            .await,
        yard.titled(NIGHT[2].0).await,
    ];
    ids.push(yard.add(json!({"title": NIGHT[3].0, "depends_on": [ids[2]]})).await);
    yard.fly().await.ok();
    (yard, ids)
}

async fn morning(has_phone: bool) {
    let model = ScriptedModel::serve(worker).await;
    let (yard, ids) = night(&model).await;
    let server = yard.project.serve().await;
    let person = Reviewer { browser: Browser::open(server.link.as_str()).await, has_phone };
    let browser = &person.browser;
    let (width, height) = if has_phone { (390, 844) } else { (1280, 900) };
    browser.resize(width, height).await;
    browser.shows("main", "Round totals to whole cents").await;
    person.looks("inbox").await;
    browser.click("a[href='/review']").await;

    person.is_at("Round totals to whole cents", "1 of 4").await;
    browser.shows("#concerns a[href='#file-1']", "tests/test_money.py").await;
    browser.shows("#concerns ~ #summary code", "total").await;
    browser.shows("#summary ~ #receipt", "With the tests as they were, the check failed").await;
    browser.shows("#receipt ~ #changes #file-1 ins", "3.38").await;
    person.looks("review").await;
    if !has_phone {
        // The README's picture.
        browser.resize(width, 1180).await;
        person.looks("tall").await;
        browser.resize(width, height).await;
    }
    browser.click("#concerns a").await;
    person.looks("diff").await;
    person.choose("a").await;

    person.is_at("Cache exchange rates", "2 of 4").await;
    person.choose("r").await;
    browser.write("#decide[open] textarea", "They must outlive the process.").await;
    browser.click("#confirm").await;

    person.is_at("Parse ISO dates", "3 of 3").await;
    browser.shows("#last-decision", "(Show the age of a rate) is held back").await;
    person.looks("held-back").await;
    person.pick_line("#file-0 [data-new='5']").await;
    browser.write(".draft textarea", "Strip spaces first").await;
    browser.reload().await;
    browser.wait("document.querySelector('.draft textarea').value == 'Strip spaces first'").await;
    browser.counts("#choices:enabled", 1).await;
    person.looks("comment").await;
    person.choose("s").await;
    browser.shows("#decide[open] li", "ledger/dates.py:5").await;
    person.looks("send-back").await;
    browser.click("#confirm").await;
    browser.shows("#returned", "Parse ISO dates").await;
    person.looks("finished").await;

    yard.fly().await;
    browser.click(".top a[href='/#inbox']").await;
    browser.click("a[href='/review']").await;
    person.is_at("Parse ISO dates", "1 of 1").await;
    browser.shows("#asked", "Strip spaces first").await;
    browser.counts(".file, .draft", 2).await;
    person.choose("n").await;
    browser.counts(".file, ins, del", 3).await;
    browser.shows("ins", "text.strip()").await;
    browser.counts("#choices:enabled", 1).await;
    person.looks("new").await;
    person.pick_line(".removed > button").await;
    browser.write(".draft textarea", &format!("Better now{ESCAPE}")).await;
    person.choose("a").await;
    browser.click("#decide[open] #confirm").await;

    browser.shows("#accepted", "Merge 2 cards").await;
    person.looks("accepted").await;
    // The inbox leads to the same dialog.
    if has_phone {
        browser.click(".top a[href='/#inbox']").await;
    }
    browser.click(if has_phone { "#inbox [data-do=merge]" } else { "#merge" }).await;
    browser.shows("#merge-dialog", "Round totals to whole cents").await;
    browser.shows("#merge-dialog", "Parse ISO dates").await;
    person.looks("merge").await;
    browser.click("#merge-dialog .merge:enabled").await;
    browser.counts("#merge-dialog .outcome .ok", 1).await;
    person.looks("merged").await;

    let files = "ledger/__init__.py\nledger/dates.py\nledger/money.py\n";
    assert_eq!(yard.sh("git ls-tree -r --name-only main ledger").await, files);
    assert_has(&yard.project.read("ledger/dates.py"), "text.strip()");
    let comments = server.get(&format!("/api/board/{}/comments", ids[0])).await;
    let removed = "dates.py:5: On the removed line \"return date.fromisoformat(text)\": Better now";
    assert_has(&comments[1]["text"], removed);
    for (id, stage) in ids.iter().zip(["Merged", "Merged", "Rejected", "Held back"]) {
        browser.go(server.link.join(&format!("/board/{id}")).unwrap().as_str()).await;
        browser.shows("#stage", stage).await;
    }
    browser.prefer("dark").await;
    person.looks("dark").await;
}

#[tokio::test]
#[ignore = "needs Chromium and Python"]
async fn the_whole_morning_at_a_desk() {
    morning(false).await;
}

#[tokio::test]
#[ignore = "needs Chromium and Python"]
async fn the_whole_morning_on_a_phone() {
    morning(true).await;
}
