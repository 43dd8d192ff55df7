//! Every link leads somewhere, and every page can be reached.

use crate::page::Page;

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for page in Page::all() {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => page.path.clone(),
                _ => page.path.with_file_name(file),
            };
            let complaint = format!("{} has the broken link {link}", page.path.display());

            assert!(target.exists(), "{complaint}");
            if !anchor.is_empty() {
                let anchors = Page::read(target).anchors;
                assert!(anchors.iter().any(|found| found == anchor), "{complaint}");
            }
        }
    }
}

#[test]
fn the_readme_links_to_every_page() {
    let pages = Page::all();
    let [readme, others @ ..] = &pages[..] else {
        panic!()
    };

    for page in others {
        let path = page.path.display().to_string();
        assert!(readme.links.contains(&path), "the README lacks {path}");
    }
}
