//! HCL's functions on lists, sets and maps.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use davit_gocompat::{Data, Map};

use super::convert::{
    Checked, count, from_count, from_items, integer, list, map, number, text, texts,
};
use super::scalars::check_size;

/// The most numbers that `range` gives in helmfile.
const LONGEST_RANGE: usize = 1024;

/// `None` if no function here has this name and this many arguments.
pub(super) fn call(name: &str, args: &[Data]) -> Checked<Option<Data>> {
    let lists = || args.iter().map(list).collect::<Checked<Vec<_>>>();
    Ok(Some(match (name, args) {
        ("chunklist", [items, size]) => {
            let size = Some(count(size)?)
                .filter(|size| *size > 0)
                .unwrap_or(usize::MAX);
            from_items(list(items)?.chunks(size).map(<[Data]>::to_vec))
        }
        ("coalesce", _) => args
            .iter()
            .find(|value| !value.is_null())
            .ok_or("every argument is null")?
            .clone(),
        ("coalescelist", _) => lists()?
            .into_iter()
            .find(|items| !items.is_empty())
            .ok_or("every list is empty")?
            .to_vec()
            .into(),
        ("compact", [items]) => {
            let kept = list(items)?
                .iter()
                .filter(|item| !item.is_null() && item.as_str() != Some(""));
            kept.map(|item| text(item).map(Data::Str))
                .collect::<Checked<Vec<_>>>()?
                .into()
        }
        ("concat", _) => lists()?.concat().into(),
        ("contains", [items, value]) => list(items)?.contains(value).into(),
        ("distinct", [items]) => distinct(list(items)?).into(),
        ("element", [items, index]) => {
            let items = list(items)?;
            let index = integer(index)?
                .checked_rem_euclid(items.len() as i64)
                .ok_or("the list is empty")?;
            items[index as usize].clone()
        }
        ("flatten", [items]) => flatten(list(items)?).into(),
        ("keys", [entries]) => from_items(map(entries)?.keys().cloned().map(Data::Str)),
        ("length", [Data::Map(entries)]) => from_count(entries.len()),
        ("length", [items]) => from_count(list(items)?.len()),
        ("lookup", [entries, key, default]) => {
            map(entries)?.get(&text(key)?).unwrap_or(default).clone()
        }
        ("merge", _) => {
            let maps = args
                .iter()
                .filter(|value| !value.is_null())
                .map(map)
                .collect::<Checked<Vec<_>>>()?;
            maps.into_iter()
                .flat_map(Clone::clone)
                .collect::<Map>()
                .into()
        }
        ("range", [_] | [_, _] | [_, _, _]) => {
            range(&args.iter().map(number).collect::<Checked<Vec<_>>>()?)?
        }
        ("reverselist", [items]) => from_items(list(items)?.iter().rev().cloned()),
        ("setintersection", [first, ..]) => {
            let sets: Vec<_> = lists()?.into_iter().map(identities).collect();
            set(list(first)?
                .iter()
                .filter(|item| sets.iter().all(|set| set.contains(&identity(item)))))
        }
        ("setproduct", [_, _, ..]) => product(&lists()?)?,
        ("setsubtract", [all, unwanted]) => {
            let unwanted = identities(list(unwanted)?);
            set(list(all)?
                .iter()
                .filter(|item| !unwanted.contains(&identity(item))))
        }
        ("setunion", [_, ..]) => set(lists()?.into_iter().flatten()),
        ("slice", [items, start, end]) => list(items)?
            .get(count(start)?..count(end)?)
            .ok_or("the indices do not fit the list")?
            .to_vec()
            .into(),
        ("sort", [items]) => {
            let mut items = texts(items)?;
            items.sort();
            from_items(items.into_iter().map(Data::Str))
        }
        ("values", [entries]) => from_items(map(entries)?.values().cloned()),
        ("zipmap", [keys, values]) if list(keys)?.len() == list(values)?.len() => texts(keys)?
            .into_iter()
            .zip(list(values)?.iter().cloned())
            .collect::<Map>()
            .into(),
        ("zipmap", [_, _]) => return Err("the lists differ in length".to_owned()),
        _ => return Ok(None),
    }))
}

/// What tells the members of a set apart.
fn identity(item: &Data) -> String {
    format!("{item:?}")
}

fn identities(items: &[Data]) -> BTreeSet<String> {
    items.iter().map(identity).collect()
}

fn distinct<'a>(items: impl IntoIterator<Item = &'a Data>) -> Vec<Data> {
    let mut seen = BTreeSet::new();
    items
        .into_iter()
        .filter(|item| seen.insert(identity(item)))
        .cloned()
        .collect()
}

fn set<'a>(items: impl IntoIterator<Item = &'a Data>) -> Data {
    let mut items = distinct(items);
    items.sort_by(|a, b| match (a, b) {
        (Data::Float(a), Data::Float(b)) => a.total_cmp(b),
        (Data::Float(_), _) => Ordering::Less,
        (_, Data::Float(_)) => Ordering::Greater,
        _ => a.as_str().cmp(&b.as_str()),
    });
    items.into()
}

fn flatten(items: &[Data]) -> Vec<Data> {
    items
        .iter()
        .flat_map(|item| item.as_list().map_or_else(|| vec![item.clone()], flatten))
        .collect()
}

fn range(numbers: &[f64]) -> Checked<Data> {
    let (start, end) = match *numbers {
        [start, end, ..] => (start, end),
        _ => (0.0, numbers[0]),
    };
    let step = numbers
        .get(2)
        .copied()
        .unwrap_or(if end < start { -1.0 } else { 1.0 });
    let all = std::iter::successors(Some(start), |number| Some(number + step));
    let before_end = all.take_while(|number| {
        if step < 0.0 {
            *number > end
        } else {
            *number < end
        }
    });
    let numbers: Vec<_> = before_end.take(LONGEST_RANGE + 1).collect();
    if numbers.len() > LONGEST_RANGE {
        return Err(format!("it would give more than {LONGEST_RANGE} numbers"));
    }
    Ok(from_items(numbers))
}

fn product(lists: &[&[Data]]) -> Checked<Data> {
    check_size(lists.iter().fold(lists.len(), |size, items| {
        size.saturating_mul(items.len().max(1))
    }))?;
    let mut rows = vec![Vec::new()];
    for items in lists {
        let longer = |row: &Vec<Data>| {
            items
                .iter()
                .map(|item| [row, std::slice::from_ref(item)].concat())
                .collect::<Vec<_>>()
        };
        rows = rows.iter().flat_map(longer).collect();
    }
    Ok(from_items(rows))
}
