//! A stable sort whose code is in the binary once.
//!
//! Each use of the standard library's sorts adds about 7 kB for its own type and comparison, and
//! the plugin has to stay within 2 MB. Code that the plugin runs sorts with these instead. Each
//! kind of map or set costs about 3 kB in the same way, so for a few items it uses a `Vec`.

use std::cmp::Ordering;

pub(crate) fn by<T>(items: &mut Vec<T>, compare: impl Fn(&T, &T) -> Ordering) {
    if items.len() < 2 {
        return;
    }
    let order = sorted_positions(items.len(), &|a, b| match (items.get(a), items.get(b)) {
        (Some(a), Some(b)) => compare(a, b),
        _ => Ordering::Equal,
    });

    let mut unsorted: Vec<Option<T>> = items.drain(..).map(Some).collect();
    for position in order {
        items.extend(unsorted.get_mut(position).and_then(Option::take));
    }
}

pub(crate) fn by_key<T, K: Ord>(items: &mut Vec<T>, key: impl Fn(&T) -> K) {
    by(items, |a, b| key(a).cmp(&key(b)));
}

pub(crate) fn ascending<T: Ord>(items: &mut Vec<T>) {
    by(items, T::cmp);
}

#[inline(never)]
fn sorted_positions(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..count).collect();
    positions.sort_by(|a, b| compare(*a, *b));
    positions
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_gives_the_order_of_the_standard_stable_sort(mut items: Vec<(u8, u8)>) {
            let mut expected = items.clone();
            expected.sort_by_key(|(key, _)| key % 4);

            super::by_key(&mut items, |(key, _)| key % 4);
            prop_assert_eq!(items, expected);
        }
    }
}
