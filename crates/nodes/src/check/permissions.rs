//! The controller's IAM permissions, each judged by the latest call that needed it.

use davit_cloud::ErrorKind;

use super::report::Report;
use crate::context::Context;

const NEEDS_NEW_PROFILE: &str = "no instance profile had to be made";
const NEEDS_CLASS: &str = "no class got as far as this call";
const NEEDS_ACCOUNT: &str = "an earlier call failed";
const TAKES_NOTICES: &str =
    "it has no dry run, and would take notices from whoever handles them now";

/// Each permission, and why it may not have been tried.
const PERMISSIONS: [(&str, &str); 28] = [
    ("eks:DescribeCluster", NEEDS_ACCOUNT),
    ("ec2:DescribeInstanceTypes", NEEDS_ACCOUNT),
    ("ec2:DescribeInstanceTypeOfferings", NEEDS_ACCOUNT),
    ("ec2:DescribeSpotPriceHistory", NEEDS_ACCOUNT),
    ("pricing:GetProducts", NEEDS_ACCOUNT),
    ("ec2:DescribeInstances", NEEDS_ACCOUNT),
    ("ec2:DescribeLaunchTemplates", NEEDS_ACCOUNT),
    ("ec2:DescribeSubnets", NEEDS_ACCOUNT),
    ("ec2:DescribeNetworkInterfaces", NEEDS_CLASS),
    ("ec2:GetSubnetCidrReservations", NEEDS_CLASS),
    ("ec2:DescribeSecurityGroups", NEEDS_CLASS),
    ("ec2:DescribeImages", NEEDS_CLASS),
    (
        "ec2:DescribeCapacityReservations",
        "no class selects a capacity reservation",
    ),
    (
        "ssm:GetParameter",
        "no class finds its image by alias or parameter",
    ),
    ("iam:GetInstanceProfile", NEEDS_CLASS),
    ("iam:CreateInstanceProfile", NEEDS_NEW_PROFILE),
    ("iam:AddRoleToInstanceProfile", NEEDS_NEW_PROFILE),
    ("iam:RemoveRoleFromInstanceProfile", NEEDS_NEW_PROFILE),
    ("iam:DeleteInstanceProfile", NEEDS_NEW_PROFILE),
    ("ec2:CreateLaunchTemplate", NEEDS_CLASS),
    ("ec2:DeleteLaunchTemplate", NEEDS_CLASS),
    ("ec2:CreateFleet", NEEDS_CLASS),
    ("ec2:RunInstances", NEEDS_CLASS),
    ("iam:PassRole", NEEDS_CLASS),
    (
        "ec2:TerminateInstances",
        "no NodeClaim has an instance to try it on",
    ),
    ("sqs:GetQueueUrl", "no queue is given by name"),
    ("sqs:ReceiveMessage", TAKES_NOTICES),
    ("sqs:DeleteMessage", TAKES_NOTICES),
];

pub(super) fn add(context: &Context, report: &mut Report) {
    for (permission, why_not) in PERMISSIONS {
        let (service, action) = permission.split_once(':').unwrap_or_default();
        if service == "sqs" && context.options.interruption_queue.is_none() {
            continue;
        }
        let outcome = match action {
            // A refused launch does not say whether it was for the role.
            "PassRole" => context
                .aws
                .outcome("DryRunRunInstances")
                .filter(Result::is_ok),
            _ => (context.aws.outcome(action))
                .or_else(|| context.aws.outcome(&format!("DryRun{action}"))),
        };
        match outcome {
            None => report.unchecked(permission, why_not),
            Some(Err(error)) if error.kind == ErrorKind::Unauthorized => report.fail(
                permission,
                error,
                "allow it in the role's policy, as iam-policy.json does, and in any service control policy",
            ),
            Some(Err(error)) if error.kind != ErrorKind::NotFound => report.unchecked(permission, error),
            Some(_) => report.pass(permission, ""),
        }
    }
}
