//! Reading images. The samples have real headers and ends, and no pixels.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::Bench;

const JPEG: &[u8] = b"\xFF\xD8\xFF\xC0\0\x0B\x08\0\x02\0\x03\x01\x01\x11\0\xFF\xD9";
const GIF: &[u8] = b"GIF89a\x03\0\x02\0\0\0\0,\0\0\0\0\x03\0\x02\0\0\x02\0;";
const WEBP: &[u8] = b"RIFF\x16\0\0\0WEBPVP8X\x0A\0\0\0\0\0\0\0\x02\0\0\x01\0\0";

fn png(width: u32, height: u32) -> Vec<u8> {
    let (start, end) = (b"\x89PNG\r\n\x1A\n\0\0\0\x0DIHDR", b"\x08\0\0\0\0crc.\0\0\0\0IEND");
    [&start[..], &width.to_be_bytes(), &height.to_be_bytes(), end].concat()
}

fn with_thumbnail() -> Vec<u8> {
    [b"\xFF\xD8\xFF\xE1\0\x06\xFF\xD8\xFF\xD9", &JPEG[2..]].concat()
}

#[tokio::test]
async fn images_are_known_by_their_bytes() {
    let bench = Bench::start().await;
    let (png, photo) = (png(3, 2), with_thumbnail());
    for (bytes, kind) in
        [(&png[..], "png"), (JPEG, "jpeg"), (&photo, "jpeg"), (GIF, "gif"), (WEBP, "webp")]
    {
        bench.put("picture.txt", bytes);
        let answer = bench.read("picture.txt").await;
        let image = answer.content.iter().find_map(|block| block.as_image()).unwrap();
        assert_eq!(image.mime_type, format!("image/{kind}"));
        assert_eq!(BASE64_STANDARD.decode(&image.data).unwrap(), bytes);
        answer.ok_with("3x2 px");
    }
    bench.put("words.png", "only words");
    assert_eq!(bench.read("words.png").await.ok(), "1\tonly words");
}

#[tokio::test]
async fn a_model_without_vision_gets_words() {
    let bench = Bench::start().await;
    bench.put("a.png", png(3, 2));
    let answer = bench.call_with("read", json!({"path": "a.png"}), json!({"images": false})).await;
    assert!(answer.content.iter().all(|block| block.as_image().is_none()));
    assert!(answer.ok_with("cannot view images").contains("image/png, 3x2 px"));
}

#[tokio::test]
async fn images_that_a_provider_would_reject_are_refused() {
    let bench = Bench::start().await;
    let padded = |size| {
        let mut bytes = png(8000, 8000);
        bytes.resize(size, 0);
        bytes
    };
    let cut_short = |bytes: &[u8]| bytes[..bytes.len() - 1].to_vec();
    let cases = [
        (padded(3_750_001), "over 3.75 MB"),
        (png(8001, 1), "over 8000 px"),
        (png(1, 8001), "over 8000 px"),
        (png(0, 1), "unreadable"),
        (b"\x89PNG\r\n".to_vec(), "unreadable"),
        (cut_short(&png(3, 2)), "incomplete"),
        (cut_short(JPEG), "incomplete"),
        (cut_short(&with_thumbnail()), "incomplete"),
        (cut_short(GIF), "incomplete"),
        ([GIF, b"more pixels"].concat(), "incomplete"),
    ];
    for (bytes, reason) in cases {
        bench.put("a", bytes);
        let answer = bench.read("a").await;
        assert!(answer.content.iter().all(|block| block.as_image().is_none()));
        answer.fails_with(reason);
    }
    bench.put("a", padded(3_750_000));
    assert!(bench.read("a").await.content.iter().any(|block| block.as_image().is_some()));
}
