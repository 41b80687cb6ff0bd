# A CloudFormation template for what cluster/aws.yaml names: two roles and a security group.
AWSTemplateFormatVersion: "2010-09-09"
Description: Roles and the security group of a seqrec cluster

Parameters:
  Bucket:
    Type: String
    Description: Nodes may list this bucket, and read and write under its prefix seqrec/.
  SshFrom:
    Type: String
    Description: The addresses that may reach the nodes by SSH, in CIDR notation.

Resources:
  NodePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TellAbsentFromForbidden # Without it, S3 answers 403 for an object that is not there.
            Effect: Allow
            Action: ["s3:ListBucket"]
            Resource: {"Fn::Sub": "arn:aws:s3:::${Bucket}"}
          - Sid: FindKilledUploads # Their parts are billed until they are aborted.
            Effect: Allow
            Action: ["s3:ListBucketMultipartUploads"]
            Resource: {"Fn::Sub": "arn:aws:s3:::${Bucket}"}
          - Sid: Store
            Effect: Allow
            Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
            Resource: {"Fn::Sub": "arn:aws:s3:::${Bucket}/seqrec/*"}
          - Sid: LogInToTheRegistry
            Effect: Allow
            Action: ["ecr:GetAuthorizationToken"]
            Resource: "*"
          - Sid: PullTheImage
            Effect: Allow
            Action: ["ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer", "ecr:BatchCheckLayerAvailability"]
            Resource: {"Fn::Sub": "arn:aws:ecr:${AWS::Region}:${AWS::AccountId}:repository/seqrec"}

  AutoscalerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: FindNodes
            Effect: Allow
            Action: ["ec2:DescribeInstances"]
            Resource: "*"
          - Sid: LaunchOnlyTaggedInstances
            Effect: Allow
            Action: ["ec2:RunInstances"]
            Resource: {"Fn::Sub": "arn:aws:ec2:${AWS::Region}:${AWS::AccountId}:instance/*"}
            Condition:
              StringEquals: {"aws:RequestTag/ray-cluster-name": seqrec}
          - Sid: UseWhatALaunchNeeds
            Effect: Allow
            Action: ["ec2:RunInstances"]
            Resource:
              - {"Fn::Sub": "arn:aws:ec2:${AWS::Region}::image/*"}
              - {"Fn::Sub": "arn:aws:ec2:${AWS::Region}:${AWS::AccountId}:key-pair/ray-autoscaler_*"}
              - {"Fn::Sub": "arn:aws:ec2:${AWS::Region}:${AWS::AccountId}:network-interface/*"}
              - {"Fn::Sub": "arn:aws:ec2:${AWS::Region}:${AWS::AccountId}:security-group/${Group.GroupId}"}
              - {"Fn::Sub": "arn:aws:ec2:${AWS::Region}:${AWS::AccountId}:spot-instances-request/*"}
              - {"Fn::Sub": "arn:aws:ec2:${AWS::Region}:${AWS::AccountId}:subnet/*"}
              - {"Fn::Sub": "arn:aws:ec2:${AWS::Region}:${AWS::AccountId}:volume/*"}
          - Sid: TagAtLaunch
            Effect: Allow
            Action: ["ec2:CreateTags"]
            Resource: {"Fn::Sub": "arn:aws:ec2:${AWS::Region}:${AWS::AccountId}:instance/*"}
            Condition:
              StringEquals: {"ec2:CreateAction": RunInstances}
          - Sid: ManageOnlyTaggedInstances
            Effect: Allow
            Action: ["ec2:CreateTags", "ec2:TerminateInstances"]
            Resource: {"Fn::Sub": "arn:aws:ec2:${AWS::Region}:${AWS::AccountId}:instance/*"}
            Condition:
              StringEquals: {"aws:ResourceTag/ray-cluster-name": seqrec}
          - Sid: GiveWorkersTheirRole
            Effect: Allow
            Action: ["iam:PassRole"]
            Resource: {"Fn::GetAtt": [WorkerRole, Arn]}
            Condition:
              StringEquals: {"iam:PassedToService": ec2.amazonaws.com}

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      ManagedPolicyArns: [{Ref: NodePolicy}, {Ref: AutoscalerPolicy}]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: ["sts:AssumeRole"], Principal: {Service: ec2.amazonaws.com}}
  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      ManagedPolicyArns: [{Ref: NodePolicy}]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: ["sts:AssumeRole"], Principal: {Service: ec2.amazonaws.com}}
  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: seqrec-head, Roles: [{Ref: HeadRole}]}
  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: seqrec-worker, Roles: [{Ref: WorkerRole}]}

  # In the default VPC. A group that Ray made would accept SSH from anywhere.
  Group:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupName: seqrec
      GroupDescription: SSH from known addresses, and all traffic between the nodes
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: {Ref: SshFrom}}
  BetweenNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      IpProtocol: "-1"
      GroupId: {"Fn::GetAtt": [Group, GroupId]}
      SourceSecurityGroupId: {"Fn::GetAtt": [Group, GroupId]}
