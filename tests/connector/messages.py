"""HL7 messages as a laboratory's system sends them."""

import itertools

import hl7

from secondread_connector.settings import Settings

NAME, BORN = "Zyzzyva^Jane", "19610203"
_ids = itertools.count(1)


def settings(**given):
    required = {"SECONDREAD_SERVER": "127.0.0.1:1", "token_file": "token", "tls_dir": "tls"}
    return Settings(**required | given)


def message(kind, *segments, time="20270104120000+0000", charset="UNICODE UTF-8", patient="P1"):
    head = f"MSH|^~\\&|LIS|LAB|SECONDREAD|AI|{time}||{kind}|{next(_ids)}|P|2.5.1||||||{charset}"
    return "\r".join([head, f"PID|1||{patient}^^^LAB^MR||{NAME}||{BORN}|F", *segments]) + "\r"


def specimen(slide, stain="HE^Hematoxylin and eosin", site="76752008^Breast", part="A"):
    return f"SPM|1|{slide}|{part}|TISS||{stain}||{site}"


def order(accession, *slides, control="NW", placer="O1", **options):
    """`slides` are ids, or whole segments."""
    specimens = [slide if slide.startswith("SPM|") else specimen(slide) for slide in slides]
    request = f"OBR|1|{placer}|{accession}|BR2^Second read^L"
    common = f"ORC|{control}|{placer}|{accession}"
    return message("OML^O21^OML_O21", common, request, *specimens, **options)


def signed_out(accession, *codes, status="F", **options):
    request = f"OBR|1|O1|{accession}|BR^Breast^L" + "|" * 21 + status
    observations = [f"OBX|1|CWE|22637-3^Diagnosis^LN||{code}||||||F" for code in codes]
    return message("ORU^R01^ORU_R01", request, *observations, **options)


def observed(result):
    """A result's observations, by code."""
    parsed = hl7.parse(str(result))
    return {one.extract_field(1, 3): one.extract_field(1, 5) for one in parsed.segments("OBX")}
