//! Price lists, as people and spreadsheets save them.

use std::collections::{BTreeMap, BTreeSet};

use super::{Disk, Usd};
use crate::region_of;

/// No instance costs this much an hour, so such a figure is a misplaced separator.
const MOST_DOLLARS: f64 = 100_000.0;

/// The hourly prices of a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PriceList {
    /// By instance type.
    pub on_demand: BTreeMap<String, Usd>,
    /// By instance type, and then by zone.
    pub spot: BTreeMap<String, BTreeMap<String, Usd>>,
    /// By volume type, the price of a TiB for an hour. Its row is named like `ebs.gp3`.
    pub disks: BTreeMap<String, Usd>,
    /// The rows whose price is empty, each with its line and its name.
    pub empty: Vec<(usize, String)>,
    /// The regions that its rows name by their code, if any do.
    pub regions: BTreeSet<String>,
}

/// Why a price list was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PriceFileError {
    /// One line cannot be read.
    #[error("line {line}: {cause}")]
    Row {
        /// Counted from one.
        line: usize,
        /// What is wrong with it.
        cause: String,
    },
    /// No line holds a price.
    #[error("no prices found; expected rows of instance_type,usd_per_hour such as m5.large,0.096")]
    Empty,
}

/// Where the values stand in a row.
struct Columns {
    delimiter: u8,
    name: usize,
    price: usize,
    capacity_type: Option<usize>,
    zone: Option<usize>,
    region: Option<usize>,
    width: usize,
}

/// A row of the table. Its price may be empty.
struct Row {
    name: String,
    price: String,
    /// The zone of a spot price; `None` for an on-demand one.
    spot_zone: Option<String>,
    region: Option<String>,
}

impl PriceList {
    /// Reads `instance_type,usd_per_hour` rows from decoded text.
    ///
    /// Commas, semicolons, tabs or bars may separate the cells, and a price may have a decimal
    /// comma. Titles above the table, empty rows and `#` comments are skipped. With a header the
    /// columns may stand in any order among others, and `capacity_type`, `zone` and `region`
    /// are read too. A row with an empty price is only noted.
    pub fn parse(text: &str) -> Result<Self, PriceFileError> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut columns = None;
        let mut list = Self::default();
        let mut marks = DecimalMarks::default();
        for (index, line) in text.lines().enumerate() {
            let fail = |cause| PriceFileError::Row {
                line: index + 1,
                cause,
            };
            if line.trim_start().starts_with('#') {
                continue;
            }
            if let Some(header) = Columns::of_header(line) {
                columns = Some(header);
                continue;
            }
            if columns.is_none() {
                columns = Columns::of_first_row(line).map_err(fail)?;
            }
            let Some(columns) = &columns else { continue };
            let Some(row) = columns.read(line).map_err(fail)? else {
                continue;
            };
            if row.price.is_empty() {
                list.empty.push((index + 1, row.name));
                continue;
            }
            let (name, price) = (row.name, dollars(&row.price).map_err(fail)?);
            marks.note(index + 1, &row.price)?;
            list.regions.extend(row.region);
            let earlier = match (volume_type(&name), row.spot_zone) {
                (Some(kind), _) => list.disks.insert(kind.to_owned(), price),
                (_, Some(zone)) => (list.spot.entry(name.clone()).or_default()).insert(zone, price),
                (_, None) => list.on_demand.insert(name.clone(), price),
            };
            if let Some(earlier) = earlier.filter(|earlier| *earlier != price) {
                return Err(fail(format!(
                    "{name} costs {price} here and {earlier} further up"
                )));
            }
        }
        if list.on_demand.is_empty() && list.spot.is_empty() && list.disks.is_empty() {
            Err(PriceFileError::Empty)
        } else {
            Ok(list)
        }
    }
}

const DELIMITERS: [u8; 4] = *b"\t;|,";

impl Columns {
    fn of_header(line: &str) -> Option<Self> {
        if !line.to_lowercase().contains("type") {
            return None;
        }
        DELIMITERS.into_iter().find_map(|delimiter| {
            let letters = |cell: &String| {
                cell.to_lowercase()
                    .replace(|c: char| !c.is_alphabetic(), "")
            };
            let titles: Vec<_> = cells(line, delimiter).iter().map(letters).collect();
            let find = |names: &[&str]| {
                names
                    .iter()
                    .find_map(|n| titles.iter().position(|t| t == n))
            };
            Some(Self {
                delimiter,
                name: find(&["instancetype", "type"])?,
                price: find(&["usdperhour", "priceperhour", "hourlycost", "price", "usd"])?,
                capacity_type: find(&["capacitytype"]),
                zone: find(&["zone", "availabilityzone"]),
                region: find(&["region", "regioncode"]),
                width: titles.len(),
            })
        })
    }

    /// The columns of a table with no header, or `None` for a title above it.
    fn of_first_row(line: &str) -> Result<Option<Self>, String> {
        for delimiter in DELIMITERS {
            let row = cells(line, delimiter);
            if row.len() >= 2 && is_type_name(&row[0]) {
                if row[2..].iter().any(|cell| !cell.is_empty()) {
                    return Err("expected two cells; with more, add a header that names \
                                instance_type and usd_per_hour"
                        .to_owned());
                }
                return Ok(Some(Self {
                    delimiter,
                    name: 0,
                    price: 1,
                    capacity_type: None,
                    zone: None,
                    region: None,
                    width: 2,
                }));
            }
        }
        Ok(None)
    }

    /// `None` for a row with nothing in it.
    fn read(&self, line: &str) -> Result<Option<Row>, String> {
        let row = cells(line, self.delimiter);
        if row.iter().all(String::is_empty) {
            return Ok(None);
        }
        if row.iter().skip(self.width).any(|cell| !cell.is_empty()) {
            return Err(format!(
                "more than {} cells; a price with a decimal comma needs quotes or semicolons",
                self.width
            ));
        }
        let name = row.get(self.name).map_or("", String::as_str);
        if !is_type_name(name) {
            return Err(format!("{name:?} is not an instance type such as m5.large"));
        }
        let price = match row.get(self.price).map(String::as_str) {
            None => return Err(format!("{name} has no price cell")),
            Some(price) => price.to_owned(),
        };
        let optional = |column: Option<usize>| {
            let cell = row.get(column?)?;
            (!cell.is_empty()).then(|| cell.to_lowercase())
        };
        let capacity_type = optional(self.capacity_type).unwrap_or_default();
        let spot_zone = match &*capacity_type.replace(['-', '_', ' '], "") {
            "" | "ondemand" => None,
            "spot" => Some(
                optional(self.zone)
                    .filter(|zone| region_of(zone) != zone)
                    .ok_or(
                        "a spot price needs a zone such as us-east-1a, in a column named zone",
                    )?,
            ),
            _ => return Err(format!("{capacity_type:?} is neither on-demand nor spot")),
        };
        let is_code = |region: &String| {
            region.contains('-') && region.ends_with(|c: char| c.is_ascii_digit())
        };
        Ok(Some(Row {
            name: name.to_lowercase(),
            price,
            spot_zone,
            region: optional(self.region).filter(is_code),
        }))
    }
}

/// Finds prices such as `1,250` in a file whose other prices have a decimal point, and the reverse.
#[derive(Default)]
struct DecimalMarks {
    /// For the point and the comma: the first line that has it.
    used: [Option<usize>; 2],
    /// For each: the first line where it could as well group thousands, with that price.
    doubtful: [Option<(usize, String)>; 2],
}

impl DecimalMarks {
    fn note(&mut self, line: usize, cell: &str) -> Result<(), PriceFileError> {
        const NAMES: [&str; 2] = ["point", "comma"];
        let number = cell.trim_matches(|c: char| !c.is_ascii_digit() && c != '.' && c != ',');
        let Some((whole, fraction)) = number.split_once(['.', ',']) else {
            return Ok(());
        };
        let mark = usize::from(number.contains(','));
        self.used[mark].get_or_insert(line);
        if (1..=3).contains(&whole.len()) && !whole.starts_with('0') && fraction.len() == 3 {
            self.doubtful[mark].get_or_insert_with(|| (line, cell.to_owned()));
        }
        for (own, other) in [(0, 1), (1, 0)] {
            if let (Some((line, cell)), Some(witness)) = (&self.doubtful[own], self.used[other]) {
                let cause = format!(
                    "{cell:?} is ambiguous: line {witness} has a decimal {}, so this {} may group \
                     thousands; use one decimal mark throughout",
                    NAMES[other], NAMES[own]
                );
                return Err(PriceFileError::Row { line: *line, cause });
            }
        }
        Ok(())
    }
}

/// The cells of one line, without quotes and the spaces around them.
fn cells(line: &str, delimiter: u8) -> Vec<String> {
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .delimiter(delimiter)
        .buffer_capacity(line.len() + 1)
        .from_reader(line.as_bytes());
    // One line of valid text is always a record, unless it is empty.
    let record = reader.records().next().and_then(Result::ok);
    // The reader takes a quote that follows a space for text.
    let bare = |cell: &str| cell.trim().trim_matches('"').trim().to_owned();
    record.iter().flatten().map(bare).collect()
}

/// The volume type that a row is about, if it is about one.
fn volume_type(name: &str) -> Option<&str> {
    (name.strip_prefix("ebs.")).filter(|kind| Disk::is_volume_type(kind))
}

fn is_type_name(text: &str) -> bool {
    if volume_type(&text.to_lowercase()).is_some() {
        return true;
    }
    let word = |part: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    text.split_once('.').is_some_and(|(family, size)| {
        word(family)
            && word(size)
            && family.contains(|c: char| c.is_ascii_digit())
            && family.starts_with(|c: char| c.is_ascii_alphabetic())
    })
}

/// A lone comma is a decimal one: no hourly price reaches a thousand dollars.
fn dollars(cell: &str) -> Result<Usd, String> {
    let number = cell
        .trim_start_matches("US$")
        .trim_start_matches("USD")
        .trim_end_matches("USD");
    let number = number
        .trim_matches(|c: char| c == '$' || c.is_whitespace())
        .replace(',', ".");
    match number.parse::<f64>() {
        Ok(value) if value < MOST_DOLLARS && Usd::from_dollars(value).0 > 0 => {
            Ok(Usd::from_dollars(value))
        }
        Ok(0.0) => Err("a price of zero; leave the cell empty to keep the estimate".to_owned()),
        _ => Err(format!(
            "{cell:?} is not an hourly price in US dollars such as 0.096"
        )),
    }
}
