//! Time, peak memory and cost on the workload of Karpenter's scheduling benchmark, beside that
//! benchmark itself if `KARPENTER_BENCHMARK` names its program; then the time of a small plan in clusters of several sizes.
//! Last, the growth with the number of exclusive workloads and of pools. Linux only, since it reads `/proc`.
//!
//! Each measurement runs in a process of its own, so that peak memory is its own. Times are the
//! thread's CPU time, the least of a few runs. davit starts from groups of equal pods.
#![allow(clippy::print_stdout, reason = "a benchmark's result is its output")]

#[path = "../tests/it/support/workload.rs"]
mod workload;

use std::error::Error;
use std::ffi::OsStr;
use std::process::Command;

use davit_capacity::{
    CPU, Input, MEMORY, Node, Options, PODS, Pod, PodGroup, Pool, Resources, check, keys, plan,
};

type Fallible<T> = Result<T, Box<dyn Error>>;

struct Figures {
    seconds: f64,
    mib: f64,
}

fn main() -> Fallible<()> {
    if let [_, method, size] = &std::env::args().collect::<Vec<_>>()[..]
        && let Ok(size) = size.parse()
    {
        return measure(method, size);
    }
    println!(
        "{:<10}{:>8}{:>10}{:>10}{:>8}{:>11}{:>11}",
        "method", "size", "seconds", "peak MiB", "nodes", "USD/hour", "bound"
    );
    let tight = [
        run("davit", 2000)?,
        run("davit", 20_000)?,
        run("davit", 200_000)?,
    ];
    let padded = [
        run("padded", 2000)?,
        run("padded", 20_000)?,
        run("padded", 200_000)?,
    ];
    println!(
        "\npadded: davit with the allowance for kube-scheduler, which Karpenter has no counterpart of"
    );
    let mut speed = f64::INFINITY;
    match std::env::var_os("KARPENTER_BENCHMARK") {
        None => println!("Karpenter is not measured, since KARPENTER_BENCHMARK is not set"),
        Some(program) => {
            for (at, pods) in [2000, 20_000].into_iter().enumerate() {
                let seconds = karpenter_seconds(&program, pods)?;
                speed = seconds / tight[at].seconds;
                println!(
                    "at {pods} pods Karpenter takes {seconds:.2} s: davit is {speed:.0} times as fast ({:.0} padded)",
                    seconds / padded[at].seconds
                );
            }
        }
    }
    let mut steepest: f64 = 0.0;
    for (name, sizes) in [("davit", &tight), ("padded", &padded)] {
        for (pair, pods) in sizes.windows(2).zip(["2,000", "20,000"]) {
            let (time, memory) = (pair[1].seconds / pair[0].seconds, pair[1].mib / pair[0].mib);
            println!(
                "{name}, from {pods} pods to ten times as many: {time:.1} times the time, {memory:.1} times the memory"
            );
            steepest = steepest.max(time).max(memory);
        }
    }
    for nodes in [0, 500, 5000] {
        small_plan(nodes)?;
    }
    println!();
    for (shape, sizes) in [("exclusive", [20, 200, 2000]), ("pools", [5, 50, 500])] {
        let mut figures = Vec::new();
        for size in sizes {
            figures.push(run(shape, size)?);
        }
        for (pair, size) in figures.windows(2).zip(sizes) {
            let (time, memory) = (pair[1].seconds / pair[0].seconds, pair[1].mib / pair[0].mib);
            println!(
                "{shape}, from {size} to ten times as many: {time:.1} times the time, {memory:.1} times the memory"
            );
            steepest = steepest.max(time).max(memory);
        }
    }
    if speed < 20.0 || steepest > 15.0 {
        return Err("a target is missed: 20 times as fast as Karpenter, and at most 15 times for ten times the pods, workloads or pools".into());
    }
    Ok(())
}

fn run(method: &str, size: usize) -> Fallible<Figures> {
    let output = Command::new(std::env::current_exe()?)
        .args([method, &size.to_string()])
        .output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    let row = String::from_utf8(output.stdout)?;
    print!("{row}");
    let cells: Vec<&str> = row.split_whitespace().collect();
    Ok(Figures {
        seconds: cells[2].parse()?,
        mib: cells[3].parse()?,
    })
}

fn measure(method: &str, size: usize) -> Fallible<()> {
    let options = Options {
        allowance: method == "padded",
        ..Options::default()
    };
    let input = match method {
        "exclusive" => workload::exclusive(size),
        "pools" => workload::teams(size),
        _ => Input {
            pods: workload::grouped(&workload::pods(size)),
            options,
            ..workload::cluster()
        },
    };
    // Making the pods took more memory than is still in use: the peak starts again from here.
    std::fs::write("/proc/self/clear_refs", "5")?;
    let (plan, seconds, mib) = timed(|| plan(&input))?;
    let plan = plan?;
    if !plan.fits || !check(&input, &plan).is_empty() {
        return Err("the plan is incomplete or unsound".into());
    }
    println!(
        "{method:<10}{size:>8}{seconds:>10.3}{mib:>10.1}{:>8}{:>11.1}{:>11.1}",
        plan.new_nodes.len(),
        plan.hourly_cost.dollars(),
        plan.lower_bound_hourly_cost.dollars()
    );
    Ok(())
}

/// How long one round of Karpenter's benchmark takes by its own clock. Later rounds would start from
/// the nodes of the first.
fn karpenter_seconds(program: &OsStr, pods: usize) -> Fallible<f64> {
    let output = Command::new(program)
        .args(["-test.run=^$", "-test.benchtime=1x"])
        .arg(format!("-test.bench=^BenchmarkScheduling{pods}$"))
        .output()?;
    let text = String::from_utf8(output.stdout)?;
    let (before, _) = text
        .split_once("ns/op")
        .ok_or_else(|| format!("Karpenter's benchmark printed no time: {text}"))?;
    let nanoseconds: f64 = before
        .split_whitespace()
        .last()
        .unwrap_or_default()
        .parse()?;
    Ok(nanoseconds / 1e9)
}

/// What the controller mostly plans: ten pods, which find no room on the present nodes and may have
/// any type of the catalogue.
fn small_plan(nodes: usize) -> Fallible<()> {
    let group = |index: usize, count, cpu| {
        let requests = Resources::default().with(CPU, cpu).with(MEMORY, 1 << 30);
        PodGroup::new(
            format!("workload-{index}"),
            count,
            Pod {
                requests,
                ..Pod::default()
            },
        )
    };
    let running: Vec<_> = (0..1000).map(|index| group(index, 1, 390)).collect();
    let node = |index: usize| Node {
        name: format!("node-{index}"),
        labels: [(keys::ZONE.to_owned(), "us-east-1a".to_owned())].into(),
        allocatable: [(CPU, 4000), (MEMORY, 16 << 30), (PODS, 58)]
            .into_iter()
            .collect(),
        pods: running[index % 100 * 10..][..10].to_vec(),
        ..Node::default()
    };
    let input = Input {
        pods: (0..5).map(|index| group(index, 2, 250 << index)).collect(),
        nodes: (0..nodes).map(node).collect(),
        pools: vec![Pool::new("default")],
        options: Options {
            allowance: false,
            ..Options::default()
        },
        ..Input::default()
    };
    let (plan, seconds, _) = timed(|| plan(&input))?;
    let launched = plan?.new_nodes.len();
    println!(
        "10 pods beside {nodes} full nodes: {:.1} ms for {launched} new ones",
        1e3 * seconds
    );
    Ok(())
}

/// The result, the least seconds of up to five runs, and the peak MiB of the first.
fn timed<T>(work: impl Fn() -> T) -> Fallible<(T, f64, f64)> {
    let start = cpu_seconds()?;
    let result = work();
    let (mut least, mib) = (cpu_seconds()? - start, peak_mib()?);
    for _ in 1..(3.0 / least).min(5.0) as usize {
        let start = cpu_seconds()?;
        std::hint::black_box(work());
        least = least.min(cpu_seconds()? - start);
    }
    Ok((result, least, mib))
}

fn cpu_seconds() -> Fallible<f64> {
    // The kernel brings the figure up to date when the thread gives up the processor.
    std::thread::sleep(std::time::Duration::from_micros(1));
    let stat = std::fs::read_to_string("/proc/thread-self/schedstat")?;
    Ok(stat.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e9)
}

fn peak_mib() -> Fallible<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .ok_or("no VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}
