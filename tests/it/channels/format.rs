//! Markdown in each dialect, and in parts.

use mantisclaw::channels::format::{limit, parts};
use mantisclaw::protocol::channel::Platform;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::fake::visible;

fn marked(platform: Platform, markdown: &str) -> Vec<String> {
    parts(platform, markdown, "").into_iter().map(|part| part.marked).collect()
}

#[test]
fn markdown_comes_out_in_each_dialect() {
    for (markdown, expected) in [
        (
            "# Plan\nDo *it* ~~now~~",
            ["<b>Plan</b>\n\nDo <i>it</i> <s>now</s>", "**Plan**\n\nDo *it* ~~now~~", "*Plan*\n\nDo _it_ ~now~"],
        ),
        ("**a `b<` c**", ["<b>a </b><code>b&lt;</code><b> c</b>", "**a `b<` c**", "*a `b&lt;` c*"]),
        (
            "[a](https://x.example/?a&b=(1))",
            [
                "<a href=\"https://x.example/?a&amp;b=%281%29\">a</a>",
                "[a](https://x.example/?a&b=%281%29)",
                "<https://x.example/?a&amp;b=%281%29|a>",
            ],
        ),
        ("[notes](notes.md) <ada@x.example>", ["notes (notes.md) ada@x.example"; 3]),
        (
            "a_b https://x.example/a_b",
            ["a_b https://x.example/a_b", "a\\_b https://x.example/a_b", "a_b https://x.example/a_b"],
        ),
        ("3. a\n   - [x] b\n4. c", ["3. a\n  • ☑ b\n4. c"; 3]),
        ("> a\n> b\n\nc", ["<blockquote>a\nb</blockquote>\n\nc", "> a\n> b\n\nc", "> a\n> b\n\nc"]),
        (
            "```sh\n  a\n\nb\n```\nc",
            [
                "<pre><code class=\"language-sh\">  a\n\nb</code></pre>\n\nc",
                "```sh\n  a\n\nb\n```\n\nc",
                "```\n  a\n\nb\n```\n\nc",
            ],
        ),
        (
            "a|b\n-|-\n1|22",
            [
                "<pre> a | b  \n---+----\n 1 | 22</pre>",
                "```\n a | b  \n---+----\n 1 | 22\n```",
                "```\n a | b  \n---+----\n 1 | 22\n```",
            ],
        ),
    ] {
        assert_eq!(Platform::ALL.map(|platform| marked(platform, markdown).concat()), expected);
    }
}

#[test]
fn a_long_text_is_cut_between_paragraphs_and_never_inside_a_letter() {
    let paragraph = "word ".repeat(300);
    assert_eq!(marked(Platform::Discord, &format!("{paragraph}\n\n{paragraph}")), [paragraph.trim(); 2]);
    let family = "👨‍👩‍👧";
    let parts = marked(Platform::Discord, &format!("x{}", family.repeat(600)));
    assert_eq!(parts.iter().map(|part| part.matches(family).count()).sum::<usize>(), 600);
}

/// Markup in any order, between runs of text. `§` is no markup and stands in no address, so each must arrive.
fn markdown() -> impl Strategy<Value = String> {
    let markup = prop::sample::select(vec![
        "**",
        "*",
        "_",
        "~~",
        "`",
        "``",
        "\n",
        "\n\n",
        " ",
        "\n```\n",
        "\n````rust\n",
        "\n> ",
        "\n- ",
        "\n1. ",
        "\n# ",
        "<",
        ">",
        "&",
        "\\",
        "|",
        "\n|a|b|\n|-|-|\n",
        "[x](https://x.example/a_(b)) ",
        "![](https://x.example/i.png) ",
        "<!here>",
        "<b>",
        "\r\n",
        "\n    ",
    ]);
    let run = (
        prop::sample::select(vec!["§", "§ word ", "🦀", "語\n", "e\u{301}", "<&>", "`§"]),
        prop_oneof![4 => 1..4usize, 1 => 1..900usize],
    );
    let piece = prop_oneof![markup.prop_map(String::from), run.prop_map(|(text, times)| text.repeat(times))];
    prop::collection::vec(piece, 0..30).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_part_fits_and_stands_alone_and_no_text_is_lost(markdown in markdown()) {
        for platform in Platform::ALL {
            let parts = parts(platform, &markdown, "The end");
            for part in &parts {
                prop_assert!(!part.plain.trim().is_empty() && part.marked.encode_utf16().count() <= limit(platform));
                match platform {
                    Platform::Telegram => prop_assert_eq!(visible(&part.marked), Ok(part.plain.clone())),
                    _ => prop_assert_eq!(part.marked.matches("```").count() % 2, 0, "{}", part.marked),
                }
                prop_assert!(platform != Platform::Slack || !part.marked.contains("<!"));
            }
            let all: String = parts.iter().map(|part| part.marked.as_str()).collect();
            prop_assert!(parts.iter().map(|part| &*part.plain).collect::<String>().ends_with("end"));
            // A fence's first line and a table's surplus cells are not shown, as in any Markdown.
            if !markdown.contains("```") && !markdown.contains('|') {
                prop_assert_eq!(all.matches('§').count(), markdown.matches('§').count());
            }
        }
    }
}
