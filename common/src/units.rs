//! Amounts and times as types, so that cores, bytes and seconds cannot be mixed up.

use serde::{Deserialize, Serialize};
use std::{fmt, iter::Sum, ops, time::Duration};

/// An amount of one resource. Arithmetic saturates: no input can wrap a limit around to zero.
macro_rules! amount {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u64);

        impl $name {
            /// This amount times `factor`, to the nearest whole unit.
            pub fn times(self, factor: f64) -> Self {
                Self((self.0 as f64 * factor).round() as u64)
            }
        }

        impl ops::Add for $name {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self(self.0.saturating_add(other.0))
            }
        }

        impl ops::Sub for $name {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self(self.0.saturating_sub(other.0))
            }
        }

        impl Sum for $name {
            fn sum<I: Iterator<Item = Self>>(items: I) -> Self {
                items.fold(Self(0), ops::Add::add)
            }
        }
    };
}

amount!(
    /// Thousandths of a CPU core.
    Millicores
);
amount!(
    /// An amount of memory.
    Bytes
);
amount!(
    /// Network bandwidth.
    BitsPerSecond
);

impl BitsPerSecond {
    /// The link of a node that states none.
    pub const UNLIMITED: Self = Self(u64::MAX);
}

impl Millicores {
    pub fn from_cores(cores: f64) -> Self {
        Self((cores * 1000.0).round() as u64)
    }

    pub fn cores(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

impl Bytes {
    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }

    pub fn mebibytes(self) -> f64 {
        self.0 as f64 / 1_048_576.0
    }

    pub fn floor_to(self, step: Self) -> Self {
        Self(self.0 - self.0 % step.0)
    }

    pub fn ceil_to(self, step: Self) -> Self {
        Self(self.0.div_ceil(step.0).saturating_mul(step.0))
    }
}

impl fmt::Display for Millicores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}m", self.0)
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", bytesize::ByteSize(self.0).display().iec())
    }
}

/// Whole seconds since the Unix epoch, or since the start of a trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time(pub i64);

impl Time {
    /// How long after `earlier` this is; zero if it is not after it.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_secs(self.0.saturating_sub(earlier.0).max(0) as u64)
    }

    /// The start of the span that holds it, counted from the epoch.
    pub fn floor_to(self, span: Duration) -> Self {
        self - Duration::from_secs(self.0.rem_euclid(span.as_secs().max(1).cast_signed()).unsigned_abs())
    }
}

impl ops::Add<Duration> for Time {
    type Output = Self;
    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add_unsigned(span.as_secs()))
    }
}

impl ops::Sub<Duration> for Time {
    type Output = Self;
    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub_unsigned(span.as_secs()))
    }
}

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);

/// An amount of each resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub cpu: Millicores,
    pub memory: Bytes,
}

impl Size {
    pub fn get(&self, resource: Resource) -> u64 {
        match resource {
            Resource::Cpu => self.cpu.0,
            Resource::Memory => self.memory.0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Resource {
    Cpu,
    Memory,
}

impl Resource {
    /// The cores or bytes in one `unit`, however people spell it.
    pub fn per_unit(self, unit: &str) -> Option<f64> {
        let lower = unit.to_lowercase();
        match self {
            Self::Cpu => match lower.strip_suffix('s').filter(|word| word.len() > 2).unwrap_or(&lower) {
                "core" | "cpu" | "vcpu" => Some(1.0),
                // A capital M is mega, and most likely memory.
                "m" | "mcpu" | "mcore" | "millicore" if unit != "M" => Some(1e-3),
                "u" | "µ" => Some(1e-6),
                "n" | "nanocore" => Some(1e-9),
                _ => None,
            },
            // To Kubernetes that is a thousandth of a byte.
            Self::Memory if unit == "m" => None,
            Self::Memory if matches!(lower.as_str(), "b" | "byte" | "bytes") => Some(1.0),
            Self::Memory => {
                let power = "kmgt".find(lower.chars().next()?)? as i32 + 1;
                match &lower[1..] {
                    "" | "b" => Some(1000_f64.powi(power)),
                    "i" | "ib" => Some(1024_f64.powi(power)),
                    _ => None,
                }
            }
        }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
        })
    }
}
