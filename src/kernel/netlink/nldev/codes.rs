//! The kernel's numbers for states and types, under iproute2's names.

use std::fmt;

use serde::{Serialize, Serializer};

macro_rules! codes {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $code:literal $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`")] $variant,)*
            /// A number that this library has no name for.
            Other(u32),
        }

        impl $name {
            pub(super) fn from_code(code: impl Into<u32>) -> Self {
                match code.into() {
                    $($code => Self::$variant,)*
                    other => Self::Other(other),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$variant => f.pad($text),)*
                    Self::Other(code) => code.fmt(f),
                }
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    };
}

codes! {
    /// The state of a connection manager ID.
    CmState {
        Idle = 0 "IDLE",
        AddressQuery = 1 "ADDR_QUERY",
        AddressResolved = 2 "ADDR_RESOLVED",
        RouteQuery = 3 "ROUTE_QUERY",
        RouteResolved = 4 "ROUTE_RESOLVED",
        Connect = 5 "CONNECT",
        Disconnect = 6 "DISCONNECT",
        AddressBound = 7 "ADDR_BOUND",
        Listen = 8 "LISTEN",
        DeviceRemoval = 9 "DEVICE_REMOVAL",
        Destroying = 10 "DESTROYING",
        AddressInfoQuery = 11 "ADDRINFO_QUERY",
        AddressInfoResolved = 12 "ADDRINFO_RESOLVED",
    }
}

codes! {
    /// The space that a connection manager ID's port number is in.
    PortSpace {
        Ipoib = 0x0002 "IPoIB",
        Tcp = 0x0106 "TCP",
        Udp = 0x0111 "UDP",
        Ib = 0x013f "IB",
    }
}

codes! {
    /// The transport of a queue pair.
    QpType {
        Smi = 0 "SMI",
        Gsi = 1 "GSI",
        Rc = 2 "RC",
        Uc = 3 "UC",
        Ud = 4 "UD",
        RawPacket = 8 "RAW_PACKET",
        XrcInitiator = 9 "XRC_INI",
        XrcTarget = 10 "XRC_TGT",
        Driver = 255 "DRIVER",
    }
}

codes! {
    /// The state of a queue pair.
    QpState {
        Reset = 0 "RESET",
        Init = 1 "INIT",
        ReadyToReceive = 2 "RTR",
        ReadyToSend = 3 "RTS",
        SendQueueDrained = 4 "SQD",
        SendQueueError = 5 "SQE",
        Error = 6 "ERR",
    }
}
