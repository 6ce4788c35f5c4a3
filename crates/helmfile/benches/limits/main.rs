//! Holds the readers of state files, values and charts to what `docs/limits.md` promises, and exits
//! with 1 on a miss.
//!
//! `cargo bench -p davit-helmfile --bench limits [-- WORD]` runs the cases that have WORD in their
//! name. Each runs in a process of its own, whose CPU time and peak memory Linux reports.
#![allow(clippy::print_stdout, reason = "a benchmark prints its figures")]

mod growth;
mod project;
mod refusals;

use std::error::Error;
use std::path::Path;
use std::process::{Command, ExitCode};

use project::Project;

/// The allocator of the `davit` binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const MOST_SECONDS: f64 = 2.0;
const MOST_MIB: f64 = 500.0;
/// For ten times the input. Caches and sorting put linear work above 10; quadratic work gives 100.
const MOST_GROWTH: f64 = 20.0;
const RUNS: usize = 3;

const CHILD: &str = "--render";

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

struct Cost {
    seconds: f64,
    mib: f64,
    /// Empty if the project rendered.
    error: String,
}

fn main() -> Outcome<ExitCode> {
    let args: Vec<_> = std::env::args()
        .skip(1)
        .filter(|arg| arg != "--bench")
        .collect();
    let word = match &args[..] {
        [flag, folder] if flag == CHILD => return report(folder).map(|()| ExitCode::SUCCESS),
        [word] => word,
        _ => "",
    };
    let mut verdicts = Vec::new();
    for (name, limit, write) in refusals::CASES.iter().filter(|case| case.0.contains(word)) {
        let cost = measure(&write(Project::new()?)?, MOST_SECONDS)?;
        let is_named = cost.error.contains(limit);
        let holds = is_named && cost.seconds < MOST_SECONDS && cost.mib < MOST_MIB;
        let Cost {
            seconds,
            mib,
            error,
        } = cost;
        println!(
            "{} refuses {name}: {seconds:.2} s, {mib:.0} MiB",
            mark(holds)
        );
        if !is_named {
            println!("     expected {limit:?}, and got {error:.300?}");
        }
        verdicts.push(holds);
    }
    for (name, count, write) in growth::CASES.iter().filter(|case| case.0.contains(word)) {
        let small = measure(&write(Project::new()?, count / 10)?, 0.0)?;
        let large = measure(&write(Project::new()?, *count)?, 0.0)?;
        let (time, memory) = (large.seconds / small.seconds, large.mib / small.mib);
        let error = small.error + &large.error;
        let holds = error.is_empty() && time.max(memory) < MOST_GROWTH;
        println!(
            "{} {count} {name}: {:.3} s, {:.0} MiB; {time:.1} and {memory:.1} times a tenth of them {error:.300}",
            mark(holds),
            large.seconds,
            large.mib
        );
        verdicts.push(holds);
    }
    let misses = verdicts.iter().filter(|holds| !**holds).count();
    println!("{} cases, {misses} missed", verdicts.len());
    Ok(ExitCode::from(u8::from(misses > 0 || verdicts.is_empty())))
}

fn mark(holds: bool) -> &'static str {
    if holds { "ok  " } else { "MISS" }
}

/// The quickest of a few runs, or the first that takes less than `enough` seconds.
fn measure(project: &Project, enough: f64) -> Outcome<Cost> {
    let mut best = run(project.path())?;
    for _ in 1..RUNS {
        if best.seconds < enough {
            break;
        }
        best = std::cmp::min_by(best, run(project.path())?, |a, b| {
            a.seconds.total_cmp(&b.seconds)
        });
    }
    Ok(best)
}

fn run(folder: &Path) -> Outcome<Cost> {
    let output = Command::new(std::env::current_exe()?)
        .arg(CHILD)
        .arg(folder)
        .output()?;
    let printed = String::from_utf8(output.stdout)?;
    let [seconds, mib, error] = printed.splitn(3, ' ').collect::<Vec<_>>()[..] else {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(format!("a case ended with {}: {stderr}", output.status).into());
    };
    Ok(Cost {
        seconds: seconds.parse()?,
        mib: mib.parse()?,
        error: error.to_owned(),
    })
}

/// Renders a project, and prints what that took and the error, if any.
fn report(folder: &str) -> Outcome {
    let error = project::render(Path::new(folder)).err();
    // The kernel brings the time of a running thread up to date only at a tick, or when it sleeps.
    std::thread::sleep(std::time::Duration::from_millis(1));
    let mut nanoseconds = 0.0;
    for thread in fs_err::read_dir("/proc/self/task")? {
        nanoseconds += number_after("", &thread?.path().join("schedstat"))?;
    }
    let kib = number_after("VmHWM:", Path::new("/proc/self/status"))?;
    let error = error.map(|error| error.to_string()).unwrap_or_default();
    print!("{} {} {error}", nanoseconds / 1e9, kib / 1024.0);
    Ok(())
}

fn number_after(label: &str, path: &Path) -> Outcome<f64> {
    let text = fs_err::read_to_string(path)?;
    let word = text
        .split_once(label)
        .and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(word.ok_or("the kernel does not report it")?.parse()?)
}
