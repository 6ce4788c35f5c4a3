AWSTemplateFormatVersion: "2010-09-09"
Description: The IAM role of davit-controller, and its queue of interruption notices.

Parameters:
  ClusterName:
    Type: String
    Description: The EKS cluster's name.
  NodeRole:
    Type: String
    Description: The name of the nodes' IAM role, after its path if it has one.
  Namespace:
    Type: String
    Default: kube-system
    Description: The namespace that the chart is installed in.
  ServiceAccount:
    Type: String
    Default: davit-controller
    Description: The controller's ServiceAccount.

Outputs:
  RoleArn:
    Description: The controller's IAM role.
    Value: !GetAtt Role.Arn
  QueueName:
    Description: For the chart's interruptionQueue.
    Value: !GetAtt Queue.QueueName

Resources:
  Queue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      QueueName: !Sub ${ClusterName}-davit
      MessageRetentionPeriod: 300
      SqsManagedSseEnabled: true

  # Whoever can send to the queue can have nodes ended, so only these rules are let in.
  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Queue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn: [!GetAtt HealthRule.Arn, !GetAtt InstancesRule.Arn]

  HealthRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.health]
        detail-type: [AWS Health Event]
      Targets: [{Id: queue, Arn: !GetAtt Queue.Arn}]

  InstancesRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.ec2]
        detail-type:
          - EC2 Instance Rebalance Recommendation
          - EC2 Instance State-change Notification
          - EC2 Spot Instance Interruption Warning
      Targets: [{Id: queue, Arn: !GetAtt Queue.Arn}]

  PodIdentity:
    Type: AWS::EKS::PodIdentityAssociation
    Properties:
      ClusterName: !Ref ClusterName
      Namespace: !Ref Namespace
      ServiceAccount: !Ref ServiceAccount
      RoleArn: !GetAtt Role.Arn

  Role:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${ClusterName}-davit
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: pods.eks.amazonaws.com}
            Action: [sts:AssumeRole, sts:TagSession]
      Policies:
        - PolicyName: controller
          # `scripts/check-aws --write` makes the rest of this file from crates/controller/iam-policy.json.
          PolicyDocument: !Sub |
            {
              "Version": "2012-10-17",
              "Statement": [
                {
                  "Sid": "ReadTheRegion",
                  "Effect": "Allow",
                  "Action": [
                    "ec2:DescribeCapacityReservations",
                    "ec2:DescribeImages",
                    "ec2:DescribeInstances",
                    "ec2:DescribeInstanceTypeOfferings",
                    "ec2:DescribeInstanceTypes",
                    "ec2:DescribeLaunchTemplates",
                    "ec2:DescribeNetworkInterfaces",
                    "ec2:DescribeSecurityGroups",
                    "ec2:DescribeSpotPriceHistory",
                    "ec2:DescribeSubnets",
                    "ec2:GetSubnetCidrReservations"
                  ],
                  "Resource": "*",
                  "Condition": {"StringEquals": {"aws:RequestedRegion": "${AWS::Region}"}}
                },
                {
                  "Sid": "ReadPrices",
                  "Effect": "Allow",
                  "Action": ["pricing:GetProducts"],
                  "Resource": "*"
                },
                {
                  "Sid": "ReadPublicImageIds",
                  "Effect": "Allow",
                  "Action": ["ssm:GetParameter"],
                  "Resource": "arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*"
                },
                {
                  "Sid": "ReadTheCluster",
                  "Effect": "Allow",
                  "Action": ["eks:DescribeAccessEntry", "eks:DescribeCluster", "eks:ListAccessEntries"],
                  "Resource": [
                    "arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:access-entry/${ClusterName}/*",
                    "arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}"
                  ]
                },
                {
                  "Sid": "FollowTheInterruptionQueue",
                  "Effect": "Allow",
                  "Action": ["sqs:DeleteMessage", "sqs:GetQueueUrl", "sqs:ReceiveMessage"],
                  "Resource": [
                    "arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${ClusterName}",
                    "arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${ClusterName}-davit"
                  ]
                },
                {
                  "Sid": "LaunchFromSharedParts",
                  "Effect": "Allow",
                  "Action": ["ec2:CreateFleet", "ec2:RunInstances"],
                  "Resource": [
                    "arn:${AWS::Partition}:ec2:${AWS::Region}::image/*",
                    "arn:${AWS::Partition}:ec2:${AWS::Region}::snapshot/*",
                    "arn:${AWS::Partition}:ec2:${AWS::Region}:*:capacity-reservation/*",
                    "arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group/*",
                    "arn:${AWS::Partition}:ec2:${AWS::Region}:*:subnet/*"
                  ]
                },
                {
                  "Sid": "CreateOnlyWithTheClusterTag",
                  "Effect": "Allow",
                  "Action": ["ec2:CreateFleet", "ec2:CreateLaunchTemplate", "ec2:RunInstances"],
                  "Resource": [
                    "arn:${AWS::Partition}:ec2:${AWS::Region}:*:fleet/*",
                    "arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*",
                    "arn:${AWS::Partition}:ec2:${AWS::Region}:*:launch-template/*",
                    "arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-interface/*",
                    "arn:${AWS::Partition}:ec2:${AWS::Region}:*:spot-instances-request/*",
                    "arn:${AWS::Partition}:ec2:${AWS::Region}:*:volume/*"
                  ],
                  "Condition": {"StringEquals": {"aws:RequestTag/kubernetes.io/cluster/${ClusterName}": "owned"}}
                },
                {
                  "Sid": "TagWhileCreating",
                  "Effect": "Allow",
                  "Action": ["ec2:CreateTags"],
                  "Resource": [
                    "arn:${AWS::Partition}:ec2:${AWS::Region}:*:fleet/*",
                    "arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*",
                    "arn:${AWS::Partition}:ec2:${AWS::Region}:*:launch-template/*",
                    "arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-interface/*",
                    "arn:${AWS::Partition}:ec2:${AWS::Region}:*:spot-instances-request/*",
                    "arn:${AWS::Partition}:ec2:${AWS::Region}:*:volume/*"
                  ],
                  "Condition": {
                    "StringEquals": {
                      "aws:RequestTag/kubernetes.io/cluster/${ClusterName}": "owned",
                      "ec2:CreateAction": ["CreateFleet", "CreateLaunchTemplate", "RunInstances"]
                    }
                  }
                },
                {
                  "Sid": "UseOwnLaunchTemplates",
                  "Effect": "Allow",
                  "Action": ["ec2:CreateFleet", "ec2:DeleteLaunchTemplate", "ec2:RunInstances"],
                  "Resource": "arn:${AWS::Partition}:ec2:${AWS::Region}:*:launch-template/*",
                  "Condition": {"StringEquals": {"aws:ResourceTag/kubernetes.io/cluster/${ClusterName}": "owned"}}
                },
                {
                  "Sid": "EndInstancesOfPools",
                  "Effect": "Allow",
                  "Action": ["ec2:TerminateInstances"],
                  "Resource": "arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*",
                  "Condition": {
                    "StringEquals": {"aws:ResourceTag/kubernetes.io/cluster/${ClusterName}": "owned"},
                    "Null": {"aws:ResourceTag/karpenter.sh/nodepool": "false"}
                  }
                },
                {
                  "Sid": "PassTheNodeRole",
                  "Effect": "Allow",
                  "Action": ["iam:PassRole"],
                  "Resource": "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/${NodeRole}",
                  "Condition": {"StringEquals": {"iam:PassedToService": ["ec2.amazonaws.com", "ec2.amazonaws.com.cn"]}}
                },
                {
                  "Sid": "ReadInstanceProfiles",
                  "Effect": "Allow",
                  "Action": ["iam:GetInstanceProfile"],
                  "Resource": "arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/*"
                },
                {
                  "Sid": "CreateInstanceProfilesWithTheClusterTag",
                  "Effect": "Allow",
                  "Action": ["iam:CreateInstanceProfile", "iam:TagInstanceProfile"],
                  "Resource": "arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/davit-*",
                  "Condition": {"StringEquals": {"aws:RequestTag/kubernetes.io/cluster/${ClusterName}": "owned"}}
                },
                {
                  "Sid": "ChangeOwnInstanceProfiles",
                  "Effect": "Allow",
                  "Action": ["iam:AddRoleToInstanceProfile", "iam:DeleteInstanceProfile", "iam:RemoveRoleFromInstanceProfile"],
                  "Resource": "arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/davit-*",
                  "Condition": {"StringEquals": {"aws:ResourceTag/kubernetes.io/cluster/${ClusterName}": "owned"}}
                }
              ]
            }
