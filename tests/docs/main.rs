//! The manual is in step with the code.
#![cfg(feature = "cli")]

mod examples;
mod links;
mod page;
mod reference;
