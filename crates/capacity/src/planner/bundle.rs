//! Ties pods that must share a node into parcels that the packer cannot split.

use super::batch::Parcel;
use super::budget::largest;
use super::layout::Layout;
use super::stock::Stock;
use crate::model::{Company, Counter, Model, Role};

/// Joins each parcel whose pods need company on their node to parcels that give it. Also returns the
/// kinds of the pods for which there was none.
pub(super) fn bundle(
    layout: &Layout<'_>,
    stock: &Stock,
    parcels: Vec<Parcel>,
) -> (Vec<Parcel>, Vec<usize>) {
    let model = layout.model;
    let ties = |counter: &Counter| counter.per_node && counter.role == Role::Affinity;
    if !model.counters.iter().any(ties) {
        return (parcels, Vec::new());
    }
    let mut bundled: Vec<Parcel> = Vec::new();
    let mut lonely = Vec::new();
    for mut parcel in parcels {
        let kind = parcel.members[0].0;
        let company = model.kinds[kind]
            .company
            .iter()
            .filter(|company| model.counters[company.counter].per_node);
        let company: Vec<Company> = company.copied().collect();
        if company.is_empty() {
            bundled.push(parcel);
            continue;
        }
        // Where DaemonSets are the company, the pods need no other.
        let mut served = parcel.sites.clone();
        served.retain(|site| {
            company
                .iter()
                .all(|company| model.daemons_count(company.counter, site))
        });
        if stock.best(&served, &parcel.need).is_some() {
            bundled.push(Parcel {
                sites: served,
                ..parcel
            });
            continue;
        }
        let counted = |host: &Parcel, company: &Company| host.marks.get(company.counter).count > 0;
        let unseen = |c: &Company| {
            c.own && layout.tallies[c.counter].total == 0 && !bundled.iter().any(|b| counted(b, c))
        };
        if company.iter().all(unseen) {
            bundled.push(Parcel {
                count: 1,
                ..parcel.clone()
            });
            parcel.count -= 1;
        }
        let is_host =
            |host: &Parcel| host.count > 0 && company.iter().all(|company| counted(host, company));
        // First an even share for each host, then as many as each can take.
        let hosts: u32 = bundled
            .iter()
            .filter(|host| is_host(host))
            .map(|host| host.count)
            .sum();
        for most in [parcel.count.div_ceil(hosts.max(1)), u32::MAX] {
            for index in 0..bundled.len() {
                while parcel.count > 0 && is_host(&bundled[index]) {
                    let Some(joined) = join(model, stock, &bundled[index], &parcel, most) else {
                        break;
                    };
                    bundled[index].count -= joined.count;
                    parcel.count -=
                        joined.count * joined.members.last().map_or(0, |member| member.1);
                    bundled.push(joined);
                }
            }
        }
        if parcel.count > 0 {
            lonely.push(kind);
        }
    }
    bundled.retain(|parcel| parcel.count > 0);
    (bundled, lonely)
}

/// Copies of `host` that each have up to `most` pods of `guest` added, if a node can hold one.
fn join(
    model: &Model<'_>,
    stock: &Stock,
    host: &Parcel,
    guest: &Parcel,
    most: u32,
) -> Option<Parcel> {
    let with = |guests: u32| {
        let mut joined = host.clone();
        joined.members.push((guest.members[0].0, guests));
        joined.need.add(&guest.need, guests.into());
        joined.marks.add(&guest.marks, guests);
        joined.sites.intersect(&guest.sites);
        joined
            .sites
            .retain(|site| joined.marks.room(&model.daemons[site].marks.node, &[]) > 0);
        joined.count = host.count.min(guest.count / guests);
        joined
    };
    let fits = |guests: u32| {
        let joined = with(guests);
        stock.best(&joined.sites, &joined.need).is_some()
    };
    Some(largest(0, most.min(guest.count), fits))
        .filter(|guests| *guests > 0)
        .map(with)
}
