//! Tells the amounts of memory that protect and offload have written from those of anyone else.
//!
//! They can then be undone with no ledger, so that a node in trouble does not wait for its disk.

use trimtab_common::units::Bytes;

/// What is left over after whole mebibytes. It is a multiple of every page size, and so reads back as it was written.
const MARK: Bytes = Bytes(11 * 64 * 1024);

pub fn marked(amount: Bytes) -> Bytes {
    amount.floor_to(Bytes::mib(1)) + MARK
}

pub fn is_marked(amount: Bytes) -> bool {
    marked(amount) == amount
}
