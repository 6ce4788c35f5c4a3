//! Where a run gets the keys and password hashes that take a tenth of a second or more to make.

/// A key or a hash that is slow to make.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SlowCall {
    /// The key of a certificate.
    Rsa2048,
    /// `genPrivateKey "rsa"`.
    Rsa4096,
    /// `genPrivateKey "dsa"`.
    Dsa,
    /// The hash of this password, for `bcrypt` and `htpasswd`.
    Bcrypt(Vec<u8>),
}

/// How a run answers a [`SlowCall`].
pub enum Keys {
    /// With the real thing. Each of these results is used once, and any that is lacking is made on the
    /// spot. [`make_ahead`](crate::make_ahead) gives such a list.
    Real(Vec<(SlowCall, String)>),
    /// With a new elliptic key in place of any other, and random text in the form of a hash. The output
    /// can be compared and checked, but must not be deployed.
    StandIns,
}

impl Default for Keys {
    fn default() -> Self {
        Self::Real(Vec::new())
    }
}
