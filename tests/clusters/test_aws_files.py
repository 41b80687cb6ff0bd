"""Ray's own AWS launcher accepts cluster/aws.yaml, against moto, and the head's role covers its calls."""

import json
from pathlib import Path

import boto3
import botocore.client
import moto
import yaml
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler._private.util import prepare_config

CLUSTER = Path(__file__).parents[2] / "cluster"


def test_the_head_launches_spot_workers_with_the_calls_that_its_role_allows(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # Ray saves an SSH key there.
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
    template = yaml.safe_load((CLUSTER / "iam/aws.yaml").read_text())
    config = prepare_config(yaml.safe_load((CLUSTER / "aws.yaml").read_text()))
    with moto.mock_aws():
        parameters = {"Bucket": "bucket", "SshFrom": "192.0.2.1/32"}
        boto3.client("cloudformation").create_stack(
            StackName="seqrec",
            TemplateBody=json.dumps(template),
            Parameters=[{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()],
            Capabilities=["CAPABILITY_NAMED_IAM"],
        )
        config = AWSNodeProvider.bootstrap_config(config)

        calls, call = set(), botocore.client.BaseClient._make_api_call
        with monkeypatch.context() as patched:
            patched.setattr(
                botocore.client.BaseClient,
                "_make_api_call",
                lambda client, name, arguments: calls.add(f"ec2:{name}") or call(client, name, arguments),
            )
            head = AWSNodeProvider(config["provider"], config["cluster_name"])
            head.create_node(config["available_node_types"]["gpu"]["node_config"], {}, 1)
            (node,) = head.non_terminated_nodes({})
            head.set_node_tags(node, {"ray-node-status": "up-to-date"})
            worker = head.cached_nodes[node].meta.data
            head.terminate_nodes([node])
        groups = [group["GroupId"] for group in worker["SecurityGroups"]]
        (group,) = boto3.client("ec2").describe_security_groups(GroupIds=groups)["SecurityGroups"]

    statements = template["Resources"]["AutoscalerPolicy"]["Properties"]["PolicyDocument"]["Statement"]
    assert {action for statement in statements for action in statement["Action"]} == calls | {"iam:PassRole"}
    assert {"Key": "ray-cluster-name", "Value": "seqrec"} in worker["Tags"]  # as the role's conditions ask
    assert worker["InstanceLifecycle"] == "spot"
    assert worker["IamInstanceProfile"]["Arn"].endswith("/seqrec-worker")
    sources = [source["CidrIp"] for rule in group["IpPermissions"] for source in rule["IpRanges"]]
    assert sources == ["192.0.2.1/32"]
