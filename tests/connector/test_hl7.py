"""Reading and writing HL7 v2, with a gateway that only notes what it is asked to store."""

import socket
import threading
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import hl7
import pytest
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message
from hypothesis import given
from hypothesis import strategies as st

from deploy.credentials import Authority
from secondread.errors import Code, SecondreadError
from secondread.v1 import cases_pb2 as pb
from secondread.v1 import result_pb2
from secondread_connector.lis import mllp
from secondread_connector.lis.charsets import CODECS
from secondread_connector.lis.intake import answer
from secondread_connector.lis.reading import MAX_MESSAGE_BYTES, read_header, read_message
from secondread_connector.lis.results import result_message
from secondread_connector.lis.writing import segment
from tests.connector.laboratory import connect
from tests.connector.messages import BORN, message, observed, order, settings, signed_out, specimen

DEFAULTS = settings()


def send(data, using=DEFAULTS, failure=None, codec="utf-8"):
    """The acknowledgement, and the requests that were stored."""
    stored = []

    def call(method, request):
        if failure:
            raise failure
        stored.append(request)
        return pb.Case()

    stub = SimpleNamespace(OpenCase=None, CancelOrder=None, SignOutCase=None)
    gateway = SimpleNamespace(stub=stub, call=call, put=lambda *_: 0, check_patient=lambda *_: 0)
    reply = answer(data.encode() if isinstance(data, str) else data, gateway, using)
    return hl7.parse(reply, encoding=codec), stored


def slides(request):
    return [(slide.specimen_id, slide.slide_id) for slide in request.order.slides]


def test_an_order_is_stored_whole_with_no_name_or_date_of_birth():
    sent = order("S1", "A1", specimen("B1", "HER2^IHC", part="B"))
    ack, (request,) = send(sent)
    assert (ack["MSA.F1"], ack["MSA.F2"]) == ("AA", hl7.parse(sent)["MSH.F10"])
    assert (request.accession, request.patient_id, request.order.order_id) == ("S1", "P1", "O1")
    assert slides(request) == [("A", "A1"), ("B", "B1")]
    assert [list(request.order.slides[1].stain), request.order.slides[1].site[1]] == [
        ["HER2", "IHC"],
        "Breast",
    ]
    assert not any(word in request.SerializeToString() for word in (b"Zyzzyva", BORN.encode()))
    assert parse_message(str(ack), VALIDATION_LEVEL.STRICT).validate()


ORC, OBR = "ORC|NW|O1|S1", "OBR|1|O1|S1|BR2"


@pytest.mark.parametrize(
    ("kind", "segments"),
    [
        ("OML^O21", [ORC, OBR, specimen("A1"), "OBX|1|ST|X||y", specimen("A2")]),
        ("OML^O21", [ORC, OBR, specimen("A"), "SAC|||A1", "SAC|||A2"]),
        ("OML^O33", [specimen("A1"), ORC, OBR, specimen("A2"), ORC, OBR]),
        ("OML^O33", [specimen("A"), "SAC|||A1", "SAC|||A2", ORC, OBR]),
        ("OML^O35", [specimen("A"), "SAC|||A1", ORC, OBR, "SAC|||A2", ORC, OBR]),
        ("ORM^O01", [ORC, OBR, specimen("A1"), ORC, OBR, specimen("A2")]),
    ],
)
def test_every_layout_of_an_order_gives_its_slides(kind, segments):
    _, (request,) = send(message(kind, *segments))
    assert (request.accession, slides(request)) == ("S1", [("A", "A1"), ("A", "A2")])


def test_each_slide_goes_to_its_own_accession_and_patient():
    first, second = [specimen("A1"), ORC, OBR], [specimen("B1"), "ORC|NW|O2|S2", "OBR|1|O2|S2"]
    _, stored = send(message("OML^O33", *first, "PID|2||P2", *second))
    found = [(one.accession, one.patient_id, slides(one)) for one in stored]
    assert found == [("S1", "P1", [("A", "A1")]), ("S2", "P2", [("A", "B1")])]


def test_where_each_field_lies_is_a_setting():
    using = settings(
        accession_field="ORC-2.2", slide_field="ZSL-1.1.2", stain_field="OBR-4", site_field="none"
    )
    sent = message("ORM^O01", "ORC|NW|O1^S9", "TQ1|||||||||S", "OBR|1|||HE", "ZSL|x&A1~y&A2")
    _, (request,) = send(sent, using)
    assert (request.accession, slides(request)) == ("S9", [("", "A1"), ("", "A2")])
    assert request.order.urgent and list(request.order.slides[0].stain) == ["HE"]
    counted = message("ORM^O01", ORC, OBR, "ZSL|3")
    assert send(counted, settings(slide_count_field="ZSL-1"))[1][0].order.slide_count == 3
    with pytest.raises(ValueError, match="not a position"):
        settings(slide_field="SPM2")


def test_a_cancellation_names_its_order_slides_and_time():
    using = settings(time_zone="Europe/Berlin")
    _, (request,) = send(order("S1", "A1", control="CA", time="202707011200"), using)
    assert (request.accession, request.order_id, list(request.slide_ids)) == ("S1", "O1", ["A1"])
    assert request.time.ToJsonString() == "2027-07-01T10:00:00Z"


def test_a_sign_out_has_the_pathologist_s_codes_and_never_our_own():
    ours = "OBX|2|CWE|CLASS^Decided class^99SECONDREAD||malignant\r"
    others = "OBX|3|CWE|22637-3||8500/3||||||D\rOBX|4|TX|NOTE||Seen by Dr \\Z1\\Zyzzyva\r"
    sent = signed_out("S1", "9010/0^Fibroadenoma", "benign") + ours + others
    (first,), (again,) = send(sent)[1], send(sent)[1]
    assert list(first.codes) == ["9010/0", "benign"] and first == again
    _, (amended,) = send(signed_out("S1", "8500/3", status="C"))
    assert amended.request_id != first.request_id
    text = signed_out("S1") + "OBX|1|ST|DX||benign\rOBX|2|CWE|SIDE||left\r"
    assert list(send(text, settings(diagnosis_observations="DX"))[1][0].codes) == ["benign"]


@given(st.permutations("|^~\\&#$%*!@").map(lambda signs: "".join(signs[:5])), st.booleans())
def test_declared_delimiters_and_their_escapes_are_read(signs, truncation):
    sent = order("S\\F\\\\S\\\\R\\\\E\\\\T\\\\X41\\1", "\\H\\A\\N\\1")
    sent = sent.translate(str.maketrans("|^~\\&", signs))
    ack, (request,) = send(sent[:8] + "?" * truncation + sent[8:])
    assert (ack["MSA.F1"], request.accession) == ("AA", f"S{signs}A1")
    assert slides(request) == [("A", "A1")]


@pytest.mark.parametrize(
    ("charset", "text"),
    [
        ("8859/1", "é"),
        ("8859/2", "ł"),
        ("8859/5", "Ж"),
        ("8859/15", "€"),
        ("UNICODE UTF-8", "é病"),
        ("GB 18030-2000", "亅病"),  # The first ends in the byte of "|".
        ("BIG-5", "許功"),  # These end in the byte of "\".
        ("KS X 1001", "병"),
        ("~ISO IR87", "病理"),
    ],
)
def test_declared_character_sets_are_read_plain_and_in_hexadecimal(charset, text):
    codec = CODECS[charset.lstrip("~")]
    sent = order(f"S{text}", f"\\X{text.encode(codec).hex()}\\", charset=charset)
    ack, (request,) = send(sent.replace("|LAB|", "|LAB1|").encode(codec), codec=codec)
    assert (ack["MSA.F1"], request.accession, slides(request)) == ("AA", f"S{text}", [("A", text)])


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r\r"])
def test_other_line_ends_and_a_byte_order_mark_change_nothing(ending):
    sent = order("S1", "A1")
    assert send("\ufeff" + sent.replace("\r", ending))[1] == send(sent)[1] != []


GOOD = order("S1", "A1")
REFUSED = {
    "empty": ("", "AR", "start with MSH"),
    "not HL7": ("GET / HTTP/1.1", "AR", "start with MSH"),
    "one delimiter twice": (GOOD.replace("^~", "^^", 1), "AR", "five different delimiters"),
    "another kind": (GOOD.replace("OML^", "ADT^"), "AR", "MSH-9"),
    "another version": (GOOD.replace("2.5.1", "3"), "AR", "MSH-12"),
    "no control id": ("MSH|^~\\&|||||||OML^O21||P|2.5\r", "AE", "MSH-10"),
    "unknown character set": (order("S1", "A1", charset="EBCDIC"), "AE", "MSH-18 must be"),
    "wrong character set": (order("Sé", "A1").encode("latin-1"), "AE", "is not UNICODE UTF-8"),
    "broken segment": (GOOD + "and the rest of a note\r", "AE", "Segment 6"),
    "two messages": (GOOD + GOOD, "AE", "another message"),
    "open escape": (order("S\\1", "A1"), "AE", "OBR-3 has an escape"),
    "unknown escape": (order("S1", "\\C2842\\"), "AE", "SPM-2 has an escape"),
    "no accession": (order("", "A1"), "AE", "no accession in SPM-30,OBR-3,ORC-3"),
    "two accessions": (order("S1~S2", "A1"), "AE", "several accessions"),
    "no slides": (order("S1"), "AE", "no slide id"),
    "one slide with no id": (order("S1", "A1", specimen("")), "AE", "no slide id"),
    "unknown control": (order("S1", "A1", control="ZZ"), "AE", "ORC-1"),
    "impossible time": (order("S1", "A1", time="20271301"), "AE", "MSH-7 is not a time"),
    "preliminary": (signed_out("S1", "benign", status="P"), "AE", "OBR-25 must be F or C"),
    "no diagnosis": (signed_out("S1"), "AE", "no diagnosis"),
    "too large": (GOOD + "NTE|" + "x" * MAX_MESSAGE_BYTES, "AE", "larger than 8 MiB"),
    "too many fields": (GOOD + "NTE" + "|" * 300_000, "AE", "200,000 delimiters"),
    "too many specimens": (GOOD + "SPM|1|A\r" * 4000, "AE", "1,000 orders or specimens"),
    "too much in each": (
        message("OML^O21", *["NTE"] * 50_000, ORC, *[specimen("A")] * 2000),
        "AE",
        "too many segments",
    ),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_bad_message_is_refused_with_its_cause_and_nothing_is_stored(fault):
    sent, code, cause = REFUSED[fault]
    ack, stored = send(sent)
    assert (ack["MSA.F1"], stored) == (code, [])
    assert cause in ack["ERR.F8"] and "Zyzzyva" not in str(ack)


def test_what_the_gateway_did_not_store_is_not_acknowledged():
    down = SecondreadError("The store is down.", Code.UNAVAILABLE)
    ack, _ = send(GOOD, failure=down)
    assert ack["MSA.F1"] == "AR" and "send it again" in ack["ERR.F8"]
    enhanced = GOOD.replace("2.5.1||||||", "2.5.1|||AL|NE||")
    assert [send(enhanced, failure=one)[0]["MSA.F1"] for one in (None, down)] == ["CA", "CR"]


@given(
    st.lists(st.tuples(st.integers(0, 300), st.integers(0, 9), st.binary(max_size=3)), max_size=4)
)
def test_a_damaged_message_is_answered_with_no_fault_of_our_own(damage):
    data = GOOD.encode()
    for start, length, filling in damage:
        data = data[:start] + filling + data[start + length :]
    ack, stored = send(data)
    assert (ack["MSA.F1"] == "AA") == bool(stored) and "fault of its own" not in str(ack)


@given(st.text(st.characters(codec="utf-8"), min_size=1))
def test_any_text_stays_one_value(text):
    data = (segment("MSH", {3: "A", 18: "UTF-8"}) + segment("NTE", {1: text, 2: "end"})).encode()
    _, note = read_message(data, read_header(data, "ASCII")).segments
    assert [note.repetitions(1), note.text(2)] == [[[[text]]], "end"]


@given(st.lists(st.integers(0, 40), max_size=6))
def test_frames_are_found_wherever_the_stream_is_cut(cuts):
    stream = b"\x0bgiven up\x0bone\x1c\r\n\x0btwo\r\x1c\r\x0bunfinished"
    edges = sorted({0, *cuts, 99})
    chunks = filter(None, (stream[a:b] for a, b in pairwise(edges)))
    connection = SimpleNamespace(recv=lambda _: next(chunks, b""))
    assert list(mllp.frames(connection)) == [b"one", b"two\r"]


def test_an_oversized_frame_is_not_held_and_the_next_one_is_read():
    ours, theirs = socket.socketpair()

    def write():
        with theirs:
            theirs.sendall(b"bare" + mllp.frame(bytes(2 * MAX_MESSAGE_BYTES)) + mllp.frame(b"next"))

    threading.Thread(target=write).start()
    with ours:
        assert list(map(len, mllp.frames(ours))) == [0, MAX_MESSAGE_BYTES + 1, 4]


def issued(status=result_pb2.DECIDED, accession="S1", **fields):
    _, (request,) = send(order("S1", "A1"))
    verdict = result_pb2.CaseResult(status=status, label="benign")
    usual = {"complete": True, "expected_slides": 3, "finished_slides": 3, "models": ["ab" * 32]}
    return pb.IssuedResult(
        id="0123456789abcdef0123",
        accession=accession,
        link="https://desk.example/cases/1",
        verdict=verdict,
        orders=[request.order],
        **usual | fields,
    )


def test_a_result_is_a_valid_preliminary_oru_under_the_order_s_ids():
    data = result_message(issued(), DEFAULTS)
    assert parse_message(data.decode(), VALIDATION_LEVEL.STRICT).validate()
    result = hl7.parse(data)
    wanted = ["MSH.F5", "MSH.F10", "PID.F3", "OBR.F2", "OBR.F3", "OBR.F4", "OBR.F25"]
    assert [result[at] for at in wanted] == ["LIS", issued().id, "P1", "O1", "S1", "BR2", "P"]
    assert {"STATUS": "DECIDED", "CLASS": "benign", "LINK": issued().link}.items() <= observed(
        result
    ).items()
    corrected = result_message(issued(kind=pb.RESULT_CORRECTION), DEFAULTS)
    assert hl7.parse(corrected)["OBR.F25"] == "C"


def test_a_leaning_is_never_written_as_a_class():
    result = issued(result_pb2.NEEDS_REVIEW, complete=False, finished_slides=2)
    found = observed(result_message(result, DEFAULTS).decode())
    assert "CLASS" not in found and (found["LEANING"], found["COMPLETE"]) == ("benign", "N")
    assert found["SUMMARY"].startswith("Incomplete, with 2 of 3 slides. Needs review.")


def test_a_blind_result_has_only_the_link():
    result = issued(hidden=True, notes=["A benign rescan replaced a slide."])
    assert observed(result_message(result, DEFAULTS).decode()) == {"LINK": result.link}


def test_an_accession_is_never_altered_to_fit_a_character_set():
    using = settings(charset="8859/1")
    for accession, charset in ("Sé", "8859/1"), ("S病", "UNICODE UTF-8"):
        result = hl7.parse(result_message(issued(accession=accession), using), CODECS[charset])
        assert (result["MSH.F18"], result["OBR.F3"]) == (charset, accession)


def test_the_manual_names_every_setting():
    page = (Path(__file__).parents[2] / "docs" / "laboratory.md").read_text()
    names = set(type(DEFAULTS).model_fields) - {"server", "ca_file"}
    assert [name for name in names if f"`{name.upper()}`" not in page] == []


@pytest.mark.parametrize(
    ("networks", "admitted"), [("127.0.0.0/24", True), ("127.9.0.0/24", False)]
)
def test_only_a_trusted_network_may_call_with_no_certificate(tmp_path, networks, admitted):
    tls_dir, replies = Authority().issue(tmp_path), []
    using = settings(tls_dir=tls_dir, lis_networks=networks).model_copy(update={"port": 0})
    with mllp.Listener(using, bytes.upper) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,)).start()
        with (
            suppress(OSError),
            connect(*listener.server_address, None, authority=tls_dir / "ca.crt") as client,
        ):
            replies += [client.send_message(text) for text in ("one", "two")]
        listener.shutdown()
    assert list(filter(None, replies)) == [mllp.frame(b"ONE"), mllp.frame(b"TWO")] * admitted


def test_counts_add_up_over_specimens_and_keep_their_stain_and_site():
    def ordered(where, *segments):
        sent = message("OML^O21", ORC, OBR, *segments)
        return send(sent, settings(slide_count_field=where))[1][0].order

    assert ordered("SPM-12", "SPM|1||A|||||||||2", "SPM|2||B|||||||||3").slide_count == 5
    assert ordered("ZSL-1", "ZSL|3", "SPM|1||A", "SPM|2||B").slide_count == 3
    mixed = ordered("SPM-12", "SPM|1||A|||HE||Breast||||2", "SPM|2||B|||HE||Colon||||1")
    assert [slide.site for slide in mixed.slides] == [["Breast"], ["Breast"], ["Colon"]]
    assert not mixed.slide_count
