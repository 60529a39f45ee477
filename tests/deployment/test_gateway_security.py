"""Every method of every service, found from its descriptor, with each kind of bad credential."""

import importlib
import re
from contextlib import closing
from functools import partial
from urllib.parse import quote

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from deploy.credentials import Authority, write_private
from secondread.errors import SecondreadError
from secondread.serving.service import PERSON_HEADER, SERVICES, WORKERS
from secondread.serving.tls import INTERNAL_NAME
from secondread.serving.tokens import ROLES
from secondread.v1 import gateway_pb2 as pb
from secondread.v1.cases_pb2 import GetCaseRequest, OpenCaseRequest
from secondread.v1.gateway_pb2_grpc import GatewayServiceStub
from tests.deployment.gateway_lab import (
    ROOT,
    Caller,
    channel_to,
    events,
    eventually,
    metric,
    new_accession,
    new_image,
    refusal,
)
from tests.deployment.gateway_proxy import PATIENCE_S

pytest_plugins = ["tests.deployment.gateway_lab"]
pytestmark = pytest.mark.servers

REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
REFUSED = {"UNAUTHENTICATED", "PERMISSION_DENIED", "UNAVAILABLE"}


def descriptor(service):
    module = importlib.import_module(f"secondread.v1.{service}_pb2")
    (found,) = module.DESCRIPTOR.services_by_name.values()
    return found


def statuses(channel, service):
    """What each method answers to an empty request."""
    found = descriptor(service)
    paths = [f"/{found.full_name}/{method.name}" for method in found.methods]
    answers = {}
    with channel:
        for path in [*paths, REFLECTION]:
            call = channel.stream_stream(path)(iter([b""]), timeout=PATIENCE_S)
            try:
                list(call)
            except grpc.RpcError:
                assert call.code() != grpc.StatusCode.UNIMPLEMENTED
            answers[path.rpartition("/")[2]] = call.code().name
    return answers


def with_certificate(stack, service, folder):
    key, chain = ((folder / name).read_bytes() for name in ("tls.key", "tls.crt"))
    credentials = grpc.ssl_channel_credentials(stack.ca_file.read_bytes(), key, chain)
    return grpc.secure_channel(stack[service].address, credentials)


@pytest.mark.parametrize("token", [None, "not-a-token-of-this-gateway"])
def test_the_gateway_refuses_a_missing_or_wrong_token(lab, token):
    answers = statuses(channel_to(lab.stack, token=token), "gateway")
    assert set(answers.values()) == {"UNAUTHENTICATED"}


def test_a_service_s_certificate_does_not_stand_in_for_a_token(lab):
    answers = statuses(with_certificate(lab.stack, "gateway", lab.stack.tls_dir), "gateway")
    assert set(answers.values()) == {"UNAUTHENTICATED"}


@pytest.mark.parametrize("role", ROLES)
def test_a_token_opens_exactly_what_the_contract_gives_its_role(lab, role):
    contract = (ROOT / "protos/secondread/v1/gateway.proto").read_text()
    needs = {name: need for need, name in re.findall(r"// (\w+): .*\n\s*rpc (\w+)", contract)}
    assert set(needs) == set(descriptor("gateway").methods_by_name)
    answers = statuses(channel_to(lab.stack, token=lab.stack.tokens[role]), "gateway")
    beyond = [name for name, need in needs.items() if ROLES.index(need) > ROLES.index(role)]
    refused = {name: status for name, status in answers.items() if status in REFUSED}
    assert refused == dict.fromkeys(beyond, "PERMISSION_DENIED")
    assert "INTERNAL" not in answers.values()


def test_only_a_token_that_may_submit_can_act_for_a_person(lab):
    accession, person = new_accession(), [(PERSON_HEADER, quote("Dr Zoë"))]
    lab.caller.stub.OpenCase(OpenCaseRequest(accession=accession, order={}))

    def view(role):
        with channel_to(lab.stack, token=lab.stack.tokens[role]) as channel:
            request = GetCaseRequest(accession=accession)
            return GatewayServiceStub(channel).GetCase(request, metadata=person)

    assert refusal(view, "read") == "PERMISSION_DENIED"
    assert view("submit").accession == accession
    audit = lab.caller.stub.ListAuditRecords(pb.ListAuditRecordsRequest(accession=accession))
    assert [record.person for record in audit.records] == ["", "Dr Zoë"]


@pytest.mark.parametrize("service", WORKERS)
def test_a_worker_answers_only_the_services_own_certificate(lab, service, tmp_path):
    stack = lab.stack
    foreign = Authority().issue(tmp_path / "foreign")
    neighbour = stack.authority.issue(tmp_path / "neighbour", ["another.application"])
    for channel, expected in [
        (channel_to(stack, service), "UNAVAILABLE"),
        (channel_to(stack, service, stack.tokens["admin"]), "UNAVAILABLE"),
        (with_certificate(stack, service, foreign), "UNAVAILABLE"),
        (with_certificate(stack, service, neighbour), "PERMISSION_DENIED"),
    ]:
        assert set(statuses(channel, service).values()) == {expected}


@pytest.mark.parametrize("service", SERVICES)
def test_no_service_speaks_without_tls(lab, service):
    answers = statuses(grpc.insecure_channel(lab.stack[service].address), service)
    assert set(answers.values()) == {"UNAVAILABLE"}
    assert events(lab.stack[service])  # A failed handshake has left the log as JSON.


@pytest.mark.parametrize("service", SERVICES)
def test_each_service_has_health_checks_and_reflection(lab, service):
    stack, name = lab.stack, descriptor(service).full_name
    bearer = [("authorization", f"Bearer {stack.tokens['read']}")]
    with with_certificate(stack, service, stack.tls_dir) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check
        for asked in ("", name):
            answer = health(health_pb2.HealthCheckRequest(service=asked))
            assert answer.status == answer.SERVING
        reflect = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo
        requests = [{"list_services": ""}, {"file_containing_symbol": name}]
        listed, described = reflect(
            (reflection_pb2.ServerReflectionRequest(**fields) for fields in requests),
            metadata=bearer,
        )
    assert name in [found.name for found in listed.list_services_response.service]
    assert described.file_descriptor_response.file_descriptor_proto


def admitted(stack, token, authority=None):
    with channel_to(stack, token=token, authority=authority) as channel:
        call = GatewayServiceStub(channel).ListModels.future(pb.ListModelsRequest())
        return call.code() == grpc.StatusCode.OK


def test_tokens_rotate_with_no_restart(lab):
    old, new, file = "o" * 32, "n" * 32, lab.stack.tokens_dir / "read.viewer"
    write_private(file, f"{old}\n{new}\n")
    eventually(lambda: admitted(lab.stack, old) and admitted(lab.stack, new))
    write_private(file, new)
    eventually(lambda: not admitted(lab.stack, old))
    assert admitted(lab.stack, new)
    file.unlink()
    eventually(lambda: not admitted(lab.stack, new))


def test_certificates_and_their_authority_rotate_with_no_restart(lab, tmp_path):
    stack, token, expiry = lab.stack, lab.stack.tokens["read"], "secondread_certificate_expiry"
    first, second = stack.authority, Authority()
    pids = [stack.pid(name) for name in SERVICES]

    def rotate(authority, days):
        def ends():
            return [metric(stack[name], f"{expiry}_timestamp_seconds") for name in SERVICES]

        before = ends()
        authority.issue(stack.tls_dir, (INTERNAL_NAME, "localhost"), days)
        eventually(lambda: all(new != old for new, old in zip(ends(), before, strict=True)))

    try:
        rotate(second, days=30)
        eventually(lambda: admitted(stack, token, second.pem.encode()))
        assert not admitted(stack, token, first.pem.encode())
        with closing(Caller(stack, "gateway", lab.caller.model)) as caller:
            job = caller.finished(caller.submit(caller.register(new_image(tmp_path))))
        assert job.result.slides[0].nuclei
    finally:
        rotate(first, days=60)
    assert [stack.pid(name) for name in SERVICES] == pids


def test_a_store_that_ignores_conditional_writes_is_refused_at_start(lab):
    def meet_the_condition(name, request):
        """The header is signed, so it cannot be dropped. The object is made to fit it instead."""
        key = request.path.split("/", 2)[-1]
        if name in request.headers and key.startswith("probes/"):
            lab.store.delete(key) if name == "If-None-Match" else lab.store.put(key, b"first")

    for ignored in ("If-None-Match", "If-Match"):
        with (
            lab.proxy.calling(partial(meet_the_condition, ignored)),
            pytest.raises(SecondreadError, match="ignores conditional writes"),
            lab.replica("gateway", lab.proxy.settings),
        ):
            pass
