//! The manual's pages, as far as the tests need them.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

#[derive(Default)]
pub struct Page {
    pub path: PathBuf,
    /// The anchor of each heading.
    pub anchors: Vec<String>,
    pub links: Vec<String>,
    /// What stands between single backticks.
    pub code_spans: Vec<String>,
    /// The language and the text of each fenced block.
    pub code_blocks: Vec<(String, String)>,
}

impl Page {
    pub fn read(path: impl AsRef<Path>) -> Self {
        let source = fs::read_to_string(&path).unwrap();
        let mut page = Self {
            path: path.as_ref().into(),
            ..Self::default()
        };

        let mut text = String::new();
        let mut language = String::new();
        for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. }) => page.links.push(dest_url.to_string()),
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor_of(&text)),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => {
                    language = name.to_string();
                    text.clear();
                }
                Event::End(TagEnd::CodeBlock) => {
                    page.code_blocks.push((language.clone(), text.clone()));
                }
                Event::Text(more) => text += &more,
                Event::Code(code) => {
                    text += &code;
                    page.code_spans.push(code.to_string());
                }
                _ => {}
            }
        }
        page
    }

    /// The README, the changelog, and every page under docs/.
    pub fn all() -> Vec<Self> {
        let mut pages = vec![Self::read("README.md"), Self::read("CHANGELOG.md")];

        for directory in ["docs", "docs/guides"] {
            for entry in fs::read_dir(directory).unwrap() {
                let path = entry.unwrap().path();
                if path.is_file() {
                    pages.push(Self::read(path));
                }
            }
        }
        pages
    }

    /// Whether this is a whole word of something between backticks.
    pub fn mentions(&self, word: &str) -> bool {
        let is_separator = |character| " =[]|".contains(character);
        let mut spans = self.code_spans.iter();
        spans.any(|span| span.split(is_separator).any(|found| found == word))
    }
}

/// The anchor that GitHub gives a heading.
fn anchor_of(heading: &str) -> String {
    let mut anchor = heading.to_lowercase().replace(' ', "-");
    anchor.retain(|character| character.is_alphanumeric() || "-_".contains(character));
    anchor
}
