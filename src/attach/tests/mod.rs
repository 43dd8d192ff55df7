//! The two decision functions, by table. They do no I/O, so these tests run anywhere.

mod detach_plan;
mod fixture;
mod plan;
