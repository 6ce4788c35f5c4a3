//! `diff`, `apply`, `sync`, `destroy`, `status` and `test`, on a real control plane with the real helm.

mod admission;
mod arguments;
mod bed;
mod causes;
mod connection;
mod crashes;
mod diff;
mod faults;
mod gateway;
mod helm;
mod hooks;
mod order;
mod output;
mod paths;
mod recovery;
mod reports;
mod secrets;
mod skipping;
