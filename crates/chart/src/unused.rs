//! The values that a user sets and no template reads.
//!
//! The templates' text says what can be read in any branch. A key that it does not account for is then
//! left out of a render, and counts as unused only if the output stays the same.

use davit_gocompat::template::{Flow, ReadFinder, ReadKeys, Reads, Set, Template};
use davit_gocompat::{Data, Map, Text, suggest, text};

use crate::chart::base_name;
use crate::engine::LIBRARY;
use crate::values::merge;
use crate::{Chart, Helm, RenderError, RenderOptions, ValuePath};

/// A value that no template reads. What lies under it is not listed again.
#[derive(Clone, Debug)]
pub struct Unused {
    /// Where it is.
    pub path: ValuePath,
    /// A key that is read, and that this may be a slip for.
    pub nearest: Option<ValuePath>,
}

/// A chart, enabled or not, and the keys under which it gets its values.
struct Scope<'a> {
    chart: &'a Chart,
    prefix: Vec<Text>,
}

impl Chart {
    /// Which of the user's `values` no template reads, in a branch taken or not.
    pub fn unused_values(
        &self,
        values: &Map,
        options: &RenderOptions,
    ) -> Result<Vec<Unused>, RenderError> {
        let given = Data::from(values.clone());
        let mut scopes = Vec::new();
        add_scopes(self, Vec::new(), &mut scopes);
        let defaults = all_defaults(&scopes, options.helm);
        let search = Search {
            reads: reads_of(&scopes, [&defaults, &given]),
            scopes: &scopes,
            defaults: &defaults,
        };
        let mut suspects = Vec::new();
        search.visit(
            &given,
            &mut Vec::new(),
            &[&search.reads.values],
            &mut suspects,
        );
        if suspects.is_empty() {
            return Ok(suspects);
        }
        let options = RenderOptions {
            skip_schema_validation: true,
            repeatable: true,
            ..*options
        };
        let output_without = |left_out: &[Unused]| {
            let mut values = given.clone();
            for unused in left_out.iter().rev() {
                remove(&mut values, &unused.path.0);
            }
            let rendered = self.render(values.as_map().unwrap_or(&Map::new()), &options)?;
            let hooks: Vec<_> = rendered
                .hooks
                .iter()
                .map(|hook| hook.manifest.text.clone())
                .collect();
            Ok::<_, RenderError>((rendered.manifest(), hooks, rendered.notes))
        };
        // A slip may be the very reason that the chart does not render. The text alone decides then.
        let whole = match output_without(&[]) {
            Err(error @ RenderError::Unsupported(_)) => return Err(error),
            Err(_) => return Ok(suspects),
            Ok(whole) => whole,
        };
        let changes_nothing =
            |left_out: &[Unused]| output_without(left_out).is_ok_and(|output| output == whole);
        if !changes_nothing(&suspects) {
            suspects.retain(|unused| changes_nothing(std::slice::from_ref(unused)));
        }
        Ok(suspects)
    }
}

fn add_scopes<'a>(chart: &'a Chart, prefix: Vec<Text>, scopes: &mut Vec<Scope<'a>>) {
    const MAX_SCOPES: usize = 5_000;
    let names = chart.named_subcharts();
    scopes.push(Scope {
        chart,
        prefix: prefix.clone(),
    });
    for (name, subchart) in names {
        if scopes.len() < MAX_SCOPES {
            add_scopes(subchart, [&prefix[..], &[name.into()]].concat(), scopes);
        }
    }
}

/// The defaults of all charts, each under its keys.
fn all_defaults(scopes: &[Scope<'_>], helm: &Helm) -> Data {
    let mut all = Map::new();
    for scope in scopes.iter().rev() {
        let own = scope.chart.defaults.get(helm).unwrap_or_default();
        let nested = scope
            .prefix
            .iter()
            .rev()
            .fold(own, |inner, key| Map::from([(key.clone(), inner)]).into());
        merge(&mut all, nested.as_map().cloned().unwrap_or_default());
    }
    all.into()
}

fn reads_of(scopes: &[Scope<'_>], values: [&Data; 2]) -> Reads {
    let parse = |source: &str| {
        source
            .contains("{{")
            .then(|| LIBRARY.parse("", source).ok())
            .flatten()
    };
    let files_of = |chart: &Chart| -> Vec<(Text, Template)> {
        let files = chart
            .own_files
            .iter()
            .filter(|file| !file.name.starts_with("crds/"));
        files
            .filter_map(|file| Some((file.name.clone(), parse(&text::decode(&file.data).ok()?)?)))
            .collect()
    };
    let files: Vec<_> = scopes.iter().map(|scope| files_of(scope.chart)).collect();
    let mut set = Set::new();
    for (name, template) in files
        .iter()
        .rev()
        .flatten()
        .filter(|(name, _)| name.starts_with("templates/"))
    {
        set.add(name.clone(), template);
    }
    let mut finder = ReadFinder::new(&LIBRARY, &set);
    for (scope, files) in scopes.iter().zip(&files) {
        let subcharts = scope.chart.named_subcharts().into_iter().map(|(name, _)| {
            let prefix = [&scope.prefix[..], &[name.into()]].concat();
            (name, Flow::fields([("Values", Flow::values(&prefix))]))
        });
        let dot = Flow::fields([
            ("Values", Flow::values(&scope.prefix)),
            ("Subcharts", Flow::fields(subcharts)),
        ]);
        // Any other file, and any string among the values, may be given to `tpl`.
        let may_run = |name: &str| {
            let is_partial = base_name(name).starts_with('_') && name.starts_with("templates/");
            !is_partial && !matches!(base_name(name), "values.yaml" | "README.md")
        };
        for (_, template) in files.iter().filter(|(name, _)| may_run(name)) {
            finder.visit(template, &dot);
        }
        for own in values
            .iter()
            .filter_map(|data| data.at(scope.prefix.iter().map(|key| &**key)))
        {
            for_each_string(own, &mut |text| {
                parse(text)
                    .iter()
                    .for_each(|template| finder.visit(template, &dot))
            });
        }
    }
    let mut reads = finder.finish();
    for scope in scopes {
        let own = reads
            .values
            .add(&scope.prefix.iter().cloned().map(Some).collect::<Vec<_>>());
        for dependency in scope.chart.metadata.dependencies() {
            for condition in dependency.condition.split(',') {
                own.add(
                    &condition
                        .trim()
                        .split('.')
                        .map(|key| Some(key.into()))
                        .collect::<Vec<_>>(),
                );
            }
        }
        for tag in scope
            .chart
            .metadata
            .dependencies()
            .iter()
            .flat_map(|dependency| &dependency.tags)
        {
            reads
                .values
                .add(&[Some("tags".into()), Some(tag.as_str().into())]);
        }
    }
    reads
}

struct Search<'a> {
    reads: Reads,
    scopes: &'a [Scope<'a>],
    defaults: &'a Data,
}

impl Search<'_> {
    /// `read` holds what is read at `path`, where the user's values have `data`.
    fn visit(
        &self,
        data: &Data,
        path: &mut Vec<Text>,
        read: &[&ReadKeys],
        found: &mut Vec<Unused>,
    ) {
        if read.iter().any(|node| node.is_whole) {
            return;
        }
        let children: Vec<(Text, &Data)> = match data {
            Data::Map(map) => map
                .iter()
                .map(|(key, value)| (key.clone(), value))
                .collect(),
            Data::List(items) => items
                .iter()
                .enumerate()
                .map(|(at, item)| (at.to_string().into(), item))
                .collect(),
            _ => return,
        };
        for (key, value) in children {
            let mut under: Vec<_> = read
                .iter()
                .flat_map(|node| [node.keys.get(&Some(key.clone())), node.keys.get(&None)])
                .flatten()
                .collect();
            if &*key == "global" {
                under.extend(self.globals_read_below(path));
            }
            let is_item = data.as_list().is_some();
            if !under.is_empty() || is_item || self.may_be_read_unseen(path, &key) {
                path.push(key);
                self.visit(value, path, &under, found);
                path.pop();
            } else if !value.is_null() {
                found.push(Unused {
                    nearest: self.nearest(path, &key, read),
                    path: ValuePath([&path[..], &[key]].concat()),
                });
            }
        }
    }

    /// A chart hands its globals down to all its subcharts.
    fn globals_read_below(&self, path: &[Text]) -> Vec<&ReadKeys> {
        let global = [Text::from("global")];
        let below = self
            .scopes
            .iter()
            .filter(|scope| scope.prefix.starts_with(path));
        let read = below.filter_map(|scope| {
            let mut keys = scope.prefix.iter().chain(&global);
            keys.try_fold(&self.reads.values, |node, key| {
                node.keys.get(&Some(key.clone()))
            })
        });
        read.collect()
    }

    /// Where not all reads could be followed, a key passes if the templates name it, or if the defaults
    /// give no keys for the map that holds it.
    fn may_be_read_unseen(&self, path: &[Text], key: &str) -> bool {
        let siblings = self
            .defaults_at(path)
            .filter(|siblings| !siblings.is_empty());
        self.reads.is_partial
            && (self.reads.names.contains(key)
                || siblings.is_none_or(|siblings| siblings.contains_key(key)))
    }

    fn defaults_at(&self, path: &[Text]) -> Option<&Map> {
        self.defaults.at(path.iter().map(|key| &**key))?.as_map()
    }

    /// A key beside this one that is spelt almost alike, or else the same key one level away.
    fn nearest(&self, path: &[Text], key: &str, read: &[&ReadKeys]) -> Option<ValuePath> {
        let known = read.iter().flat_map(|node| node.keys.keys().flatten());
        let known = known.chain(self.defaults_at(path).into_iter().flat_map(Map::keys));
        let wanted = Some(Text::from(key));
        let beside = suggest::closest(
            key,
            known.map(|known| &**known).filter(|known| *known != key),
        );
        let beside = beside.map(|known| [path, &[known.into()]].concat());
        let deeper = || {
            let mut children = read.iter().flat_map(|node| &node.keys);
            let parent = children.find_map(|(name, child)| {
                name.clone().filter(|_| child.keys.contains_key(&wanted))
            })?;
            Some([path, &[parent, key.into()]].concat())
        };
        let higher = || {
            let (_, outer) = path.split_last()?;
            self.defaults_at(outer)?
                .contains_key(key)
                .then(|| [outer, &[key.into()]].concat())
        };
        beside.or_else(deeper).or_else(higher).map(ValuePath)
    }
}

fn for_each_string(data: &Data, visit: &mut impl FnMut(&str)) {
    match data {
        Data::Str(text) => visit(text),
        Data::List(items) => items.iter().for_each(|item| for_each_string(item, visit)),
        Data::Map(map) => map.values().for_each(|value| for_each_string(value, visit)),
        _ => {}
    }
}

fn remove(data: &mut Data, path: &[Text]) {
    match (data, path) {
        (Data::Map(map), [key]) => drop(std::sync::Arc::make_mut(map).remove(key)),
        (Data::Map(map), [key, rest @ ..]) => {
            std::sync::Arc::make_mut(map)
                .get_mut(key)
                .into_iter()
                .for_each(|inner| remove(inner, rest));
        }
        (Data::List(items), [index, rest @ ..]) => {
            let item = index
                .parse()
                .ok()
                .and_then(|index: usize| std::sync::Arc::make_mut(items).get_mut(index));
            item.into_iter().for_each(|inner| remove(inner, rest));
        }
        _ => {}
    }
}
