//! The arguments of `cargo xtask test`.

use crate::build::Profile;
use anyhow::{Result, bail};

#[derive(Debug, PartialEq, Eq)]
pub struct Request<'a> {
    /// A test runs if its name contains one of these. With none, every test runs.
    pub filters: Vec<&'a str>,
    /// What came after `--`, for the test programs.
    pub options: Vec<&'a str>,
    /// Of the binary under test.
    pub profile: Profile,
}

impl<'a> Request<'a> {
    pub fn parse(arguments: &[&'a str]) -> Result<Self> {
        let mut arguments = arguments.iter().copied();
        let mut filters = Vec::new();
        let mut wants_release = false;
        for argument in arguments.by_ref() {
            match argument {
                "--" => break,
                "--release" => wants_release = true,
                _ if argument.starts_with('-') => bail!(
                    "`cargo xtask test` has no option {argument}; options for the test programs go after `--`"
                ),
                _ => filters.push(argument),
            }
        }
        let profile = if wants_release || filters.is_empty() {
            Profile::Optimised
        } else {
            Profile::Quick
        };
        Ok(Self {
            filters,
            options: arguments.collect(),
            profile,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_filtered_run_tests_the_unoptimised_binary() {
        let profile = |arguments| Request::parse(arguments).unwrap().profile;
        assert_eq!(profile(&[]), Profile::Optimised);
        assert_eq!(profile(&["--", "--nocapture"]), Profile::Optimised);
        assert_eq!(profile(&["replay", "--release"]), Profile::Optimised);
        assert_eq!(profile(&["replay"]), Profile::Quick);
    }

    #[test]
    fn options_for_the_test_programs_are_not_filters() {
        let request = Request::parse(&["replay", "--", "--skip", "slow"]).unwrap();
        assert_eq!(request.filters, ["replay"]);
        assert_eq!(request.options, ["--skip", "slow"]);
        assert!(Request::parse(&["--nocapture"]).is_err());
    }
}
