use std::fs::{self, File};
use std::io::Write;
use std::thread;

use tempfile::TempDir;

use super::*;

/// A journal whose files are full after about 20 calls.
fn small_journal(directory: &TempDir) -> Journal {
    Journal {
        directory: directory.path().join("journal"),
        file_bytes: 5000,
    }
}

fn call(number: u64) -> Entry {
    Entry {
        ended: number,
        verb: "ADD".into(),
        code: if number.is_multiple_of(10) { 107 } else { 0 },
        microseconds: 25_000,
        ..Entry::default()
    }
}

fn calls(journal: &Journal) -> u64 {
    let Totals(totals) = journal.read().unwrap().totals;
    totals.iter().map(|total| total.calls).sum()
}

fn bytes_on_disk(journal: &Journal) -> u64 {
    let files = fs::read_dir(&journal.directory).unwrap();
    files
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum()
}

#[test]
fn old_entries_go_and_their_counts_stay() {
    let directory = TempDir::new().unwrap();
    let journal = small_journal(&directory);
    for number in 0..500 {
        journal.append(call(number)).unwrap();
        assert_eq!(calls(&journal), number + 1);
        assert!(bytes_on_disk(&journal) < 11_000);
    }

    let Contents { entries, totals } = journal.read().unwrap();
    let first = 500 - entries.len() as u64;
    assert!(entries.len() >= 15);
    assert_eq!(entries, Vec::from_iter((first..500).map(call)));

    let failures = Total {
        verb: "ADD".into(),
        code: 107,
        calls: 50,
        microseconds: 1_250_000,
        buckets: [0, 50, 0, 0, 0, 0, 0, 0, 0, 0],
    };
    assert_eq!(totals.0[0], failures);
}

#[test]
fn the_counts_never_fall_beside_concurrent_calls() {
    let directory = TempDir::new().unwrap();
    let journal = small_journal(&directory);

    thread::scope(|scope| {
        // The writers go in step, since a call that sleeps through a whole file is not counted.
        let writers = scope.spawn(|| {
            for round in 0..200 {
                thread::scope(|scope| {
                    for _ in 0..4 {
                        scope.spawn(|| journal.append(call(round)).unwrap());
                    }
                });
            }
        });

        let mut before = 0;
        while !writers.is_finished() {
            let now = calls(&journal);
            assert!(now >= before, "{now} after {before}");
            before = now;
        }
    });
    assert_eq!(calls(&journal), 800);
}

#[test]
fn a_follower_gets_each_entry_once_across_new_files_and_a_deletion() {
    let directory = TempDir::new().unwrap();
    let journal = small_journal(&directory);
    let mut follower = small_journal(&directory).follow();
    assert_eq!(follower.new_entries().unwrap(), []);

    let mut seen = Vec::new();
    for number in 0..301 {
        if number == 150 {
            fs::remove_dir_all(&journal.directory).unwrap();
        }
        journal.append(call(number)).unwrap();
        if number.is_multiple_of(15) {
            seen.extend(follower.new_entries().unwrap());
        }
    }

    let ends: Vec<u64> = seen.iter().map(|entry| entry.ended).collect();
    assert!(ends.is_sorted_by(|a, b| a < b));
    assert!(
        (0..=135)
            .chain(150..=300)
            .all(|number| ends.contains(&number))
    );
}

#[test]
fn a_torn_line_costs_no_other() {
    let directory = TempDir::new().unwrap();
    let journal = small_journal(&directory);
    journal.append(call(1)).unwrap();

    let mut file = File::options()
        .append(true)
        .open(journal.current_file())
        .unwrap();
    file.write_all(b"\n{\"ended\":2,\"mic").unwrap();
    journal.append(call(3)).unwrap();

    assert_eq!(journal.read().unwrap().entries, [call(1), call(3)]);
}

#[test]
fn it_stays_bounded_while_no_new_file_can_be_started() {
    let directory = TempDir::new().unwrap();
    let journal = small_journal(&directory);
    journal.append(call(0)).unwrap();
    let stopped_call = File::open(&journal.directory).unwrap();
    stopped_call.lock().unwrap();

    let written = (1..200).filter(|number| journal.append(call(*number)).is_ok());
    assert!(written.count() < 50 && bytes_on_disk(&journal) < 11_000);

    drop(stopped_call);
    journal.append(call(200)).unwrap();
    assert_eq!(journal.read().unwrap().entries.pop(), Some(call(200)));
}

#[test]
fn no_caller_makes_an_entry_large() {
    let directory = TempDir::new().unwrap();
    let journal = small_journal(&directory);
    let long = "é".repeat(100_000);
    let entry = Entry {
        container_id: Some(long.clone()),
        message: long.clone(),
        warnings: vec![long; 100],
        ..call(1)
    };

    journal.append(entry).unwrap();
    assert!(bytes_on_disk(&journal) < 12_000);
    assert_eq!(calls(&journal), 1);
}
