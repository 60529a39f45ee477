"""A store with very many cases, written directly, for measuring what depends on their number."""

import random
import time
from collections import defaultdict

from secondread.store.records import encode
from secondread.v1 import cases_pb2
from secondread.v1.records_pb2 import CaseRecord, WorklistShard
from secondread_gateway.cases import assessment, rows, settings
from secondread_gateway.cases.casebook import case_key, start
from secondread_gateway.cases.worklist import shard_of
from secondread_gateway.jobs.indexes import KeyedHashes
from tests.gateway.front_desk import slide_result


def fill(store, count, records=True):
    """Add cases F-0, F-1 ... with no jobs. With `records` off, only the worklist has them.

    Nothing else may be changing cases meanwhile.
    """
    hashes, rules, now = KeyedHashes(store), settings.current(store), time.time()
    chance, shards, written = random.Random(0), defaultdict(WorklistShard), []
    for number in range(count):
        record, accession = CaseRecord(slides_added=1), f"F-{number}"
        start(record, hashes.case(accession), accession, blind=False)
        record.case.create_time.FromSeconds(int(now - chance.uniform(0, 365 * 86_400)))
        record.case.slides.add(
            number=1,
            job=hashes.job(accession),
            state=cases_pb2.SLIDE_READ,
            model="f" * 64,
            scanner=chance.choice(["Aperio GT450", "Hamamatsu S360"]),
            result=slide_result(chance.choice(["benign", "benign", "benign?", "malignant", "?"])),
            submit_time=record.case.create_time,
        )
        if chance.random() < 0.9:
            record.case.sign_outs.add(codes=[chance.choice(["benign", "malignant"])])
        assessment.assess(record, rules, now, issue=False)
        shards[shard_of(record.case.id)].rows[record.case.id].CopyFrom(rows.row_of(record, rules))
        written += [(case_key(record.case.id), encode(record))] * records
    for name, shard in shards.items():
        key = f"index/worklist/{name}"
        shard.MergeFromString((store.read(key) or [b""])[0])
        shard.DiscardUnknownFields()
        written.append((key, encode(shard)))
    store.each(lambda write: store.put(*write), written)
