// Evaluates recorded AWS requests under IAM policies, with @cloud-copilot/iam-simulate.
// It prints a JSON list of objections: requests that are denied, and dangerous ones that are allowed.
//
// Which resources and condition keys a request has follows AWS's Service Authorization Reference.
"use strict";
const { readFileSync } = require("node:fs");
const { runSimulation } = require("@cloud-copilot/iam-simulate");

const { region, account, cluster, role, policies, requests } = JSON.parse(readFileSync(process.argv[2], "utf8"));
const ec2 = (kind, id = "*") => `arn:aws:ec2:${region}:${kind === "image" ? "" : account}:${kind}/${id}`;
const profileArn = (name) => `arn:aws:iam::${account}:instance-profile/${name}`;
const prefixed = (prefix, tags) => Object.fromEntries(Object.entries(tags).map(([key, value]) => [`${prefix}/${key}`, value]));
const existing = (tags = {}) => prefixed("aws:ResourceTag", tags);
const requested = (tags = {}) => ({ ...prefixed("aws:RequestTag", tags), "aws:TagKeys": Object.keys(tags) });
const passRole = ["iam:PassRole", `arn:aws:iam::${account}:role/${role}`, { "iam:PassedToService": "ec2.amazonaws.com" }];

function tagList(form, prefix) {
  const tags = {};
  for (let at = 1; form[`${prefix}.${at}.Key`]; at++) tags[form[`${prefix}.${at}.Key`]] = form[`${prefix}.${at}.Value`];
  return tags;
}

function tagsByResource(form, prefix) {
  const all = {};
  for (let at = 1; form[`${prefix}.${at}.ResourceType`]; at++) all[form[`${prefix}.${at}.ResourceType`]] = tagList(form, `${prefix}.${at}.Tag`);
  return all;
}

// What earlier requests have made. The instances of one cluster all get the tags of its fleets.
const templates = {};
const profiles = {};
let instanceTags;

function create(action, kind, tags) {
  const tagging = { ...requested(tags), "ec2:CreateAction": action };
  return [[`ec2:${action}`, ec2(kind), requested(tags)], ...(tags ? [["ec2:CreateTags", ec2(kind), tagging]] : [])];
}

function launch(action, template, tags, kinds) {
  return [
    [`ec2:${action}`, ec2("launch-template", "lt-1"), existing(template.own)],
    [`ec2:${action}`, ec2("image", "ami-1"), {}],
    [`ec2:${action}`, ec2("subnet", "subnet-1"), {}],
    ...(action === "RunInstances" ? [["ec2:RunInstances", ec2("security-group", "sg-1"), {}], passRole] : []),
    ...kinds.flatMap((kind) => create(action, kind, tags[kind] ?? template.inner[kind])),
  ];
}

// Each authorization that a request needs, as its action, its resource and its context.
function needs({ action, parameters: form }) {
  const name = form.InstanceProfileName;
  const tags = tagsByResource(form, "TagSpecification");
  const machine = ["instance", "volume", "network-interface"];
  switch (action) {
    case "sts:GetCallerIdentity":
      return [];
    case "ec2:CreateLaunchTemplate":
      templates[form.LaunchTemplateName] = { own: tags["launch-template"], inner: tagsByResource(form, "LaunchTemplateData.TagSpecification") };
      return create("CreateLaunchTemplate", "launch-template", tags["launch-template"]);
    case "ec2:DeleteLaunchTemplate":
      return [[action, ec2("launch-template", "lt-1"), existing(templates[form.LaunchTemplateName].own)]];
    case "ec2:CreateFleet": {
      const template = templates[form["LaunchTemplateConfigs.1.LaunchTemplateSpecification.LaunchTemplateName"]];
      const spot = form["TargetCapacitySpecification.DefaultTargetCapacityType"] === "spot" ? ["spot-instances-request"] : [];
      instanceTags = tags.instance;
      // An instant fleet calls RunInstances with the caller's rights.
      return [...launch("CreateFleet", template, tags, ["fleet", "instance", "volume"]), ...launch("RunInstances", template, tags, [...machine, ...spot])];
    }
    case "ec2:RunInstances":
      return launch("RunInstances", templates[form["LaunchTemplate.LaunchTemplateName"]], tags, machine);
    case "ec2:TerminateInstances":
      return [[action, ec2("instance", "i-1"), existing(instanceTags)]];
    case "iam:CreateInstanceProfile":
      profiles[name] = tagList(form, "Tags.member");
      return [action, "iam:TagInstanceProfile"].map((each) => [each, profileArn(name), { ...requested(profiles[name]), ...existing(profiles[name]) }]);
    case "iam:AddRoleToInstanceProfile":
      return [[action, profileArn(name), existing(profiles[name])], passRole];
    case "iam:GetInstanceProfile":
    case "iam:RemoveRoleFromInstanceProfile":
    case "iam:DeleteInstanceProfile":
      return [[action, profileArn(name), existing(profiles[name])]];
    case "eks:DescribeCluster":
    case "eks:ListAccessEntries":
      return [[action, `arn:aws:eks:${region}:${account}:cluster/${cluster}`, {}]];
    case "ssm:GetParameter":
      return [[action, `arn:aws:ssm:${region}:${form.Name.startsWith("/aws/") ? "" : account}:parameter${form.Name}`, {}]];
    case "sqs:GetQueueUrl":
    case "sqs:ReceiveMessage":
    case "sqs:DeleteMessage":
      return [[action, `arn:aws:sqs:${region}:${account}:${form.QueueName ?? form.QueueUrl.split("/").pop()}`, {}]];
    default:
      return [[action, "*", {}]];
  }
}

const forbidden = [
  ["ec2:TerminateInstances", ec2("instance", "i-untagged"), {}],
  ["ec2:TerminateInstances", ec2("instance", "i-other-cluster"), existing({ "kubernetes.io/cluster/other": "owned", "karpenter.sh/nodepool": "general" })],
  ["ec2:TerminateInstances", ec2("instance", "i-node-group"), existing({ [`kubernetes.io/cluster/${cluster}`]: "owned" })],
  ["ec2:CreateTags", ec2("instance", "i-untagged"), requested({ [`kubernetes.io/cluster/${cluster}`]: "owned" })],
  ["iam:PassRole", `arn:aws:iam::${account}:role/admin`, passRole[2]],
];

async function isAllowed([action, resource, context]) {
  const response = await runSimulation(
    {
      identityPolicies: policies.map((policy, at) => ({ name: `policy-${at}`, policy })),
      serviceControlPolicies: [],
      resourceControlPolicies: [],
      request: {
        principal: `arn:aws:iam::${account}:role/controller`,
        action,
        resource: { resource: resource.replace(/\/\*$/, "/new"), accountId: account },
        contextVariables: { "aws:RequestedRegion": region, ...context },
      },
    },
    {},
  );
  if (response.resultType === "error") throw new Error(`${action} on ${resource}: ${JSON.stringify(response.errors)}`);
  return response.overallResult === "Allowed";
}

async function main() {
  const objections = new Set(requests.length ? [] : ["no request was recorded"]);
  for (const text of new Set(requests.flatMap(needs).map((need) => JSON.stringify(need)))) {
    const need = JSON.parse(text);
    if (!(await isAllowed(need))) objections.add(`denied: ${need[0]} on ${need[1]}`);
  }
  for (const need of forbidden) {
    if (await isAllowed(need)) objections.add(`allowed: ${need[0]} on ${need[1]}`);
  }
  console.log(JSON.stringify([...objections]));
}

main();
