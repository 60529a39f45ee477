"""The gateway's methods, each with the role that it needs."""

import threading
from functools import partial

from secondread.serving.service import Handler, Service, Site
from secondread.store import FolderStore
from secondread.v1.gateway_pb2 import DESCRIPTOR
from secondread_gateway.api.audit import Audit
from secondread_gateway.api.case_lists import CaseLists
from secondread_gateway.api.cases import Cases
from secondread_gateway.api.jobs import Jobs
from secondread_gateway.api.models import Encoders, Models
from secondread_gateway.api.reports import Reports
from secondread_gateway.api.slides import Slides
from secondread_gateway.api.states import UnmatchedSlides, Values
from secondread_gateway.cases import gauges, migration
from secondread_gateway.cases.states import States
from secondread_gateway.jobs.ledger import Ledger
from secondread_gateway.jobs.owners import LocalOwner
from secondread_gateway.jobs.retention import Retention
from secondread_gateway.jobs.scheduler import Scheduler
from secondread_gateway.models.registry import Registry
from secondread_gateway.models.training_patches import TrainingPatches
from secondread_gateway.pipeline.dispatch import perform
from secondread_gateway.upkeep import repeat


def build(site: Site) -> Service:
    registry = Registry(site.store)
    policy, store = site.policy, site.store
    owner = LocalOwner(store.root) if policy.embedded and isinstance(store, FolderStore) else None
    ledger = Ledger(store, registry, policy.lease_s, owner)
    scheduler = Scheduler(site, ledger, partial(perform, ledger, registry))
    audit = Audit(site.store, ledger.hashes)
    slides = Slides(site.store, site.workspace.buckets, audit)
    jobs = Jobs(site, ledger, scheduler, registry, audit)
    models = Models(site.store, registry, audit)
    encoders = Encoders(registry.encoders, audit)
    patches = TrainingPatches(site.workspace, ledger, registry, audit)
    reports = Reports(policy, ledger, audit)
    cases = Cases(policy, ledger, registry, audit)
    lists = CaseLists(policy, ledger, registry, audit)
    states = States(store, ledger.hashes)
    values, unmatched = Values(states), UnmatchedSlides(states, ledger, audit)
    methods: dict[str, tuple[str, Handler]] = {
        "GetUpload": ("submit", slides.get_upload),
        "UploadSlide": ("submit", slides.upload),
        "RegisterSlide": ("submit", slides.register),
        "SubmitJob": ("submit", jobs.submit),
        "GetJob": ("read", jobs.get),
        "ListJobs": ("read", jobs.list),
        "ListCompletions": ("read", jobs.completions),
        "WatchJob": ("read", jobs.watch),
        "CancelJob": ("submit", jobs.cancel),
        "FetchArtefact": ("read", reports.artefact),
        "GetDiagnosticReport": ("read", reports.diagnostic),
        "FetchReport": ("read", reports.whole),
        "FetchReportFile": ("read", reports.file),
        "OpenCase": ("submit", cases.open),
        "CancelOrder": ("submit", cases.cancel),
        "GetCase": ("read", cases.get),
        "SignOutCase": ("submit", cases.sign_out),
        "ReviewCase": ("submit", cases.review),
        "ListCases": ("read", lists.worklist),
        "ListCaseResults": ("read", lists.results),
        "GetCaseStatistics": ("read", lists.statistics),
        "ExportCohort": ("submit", lists.export),
        "GetCaseSettings": ("read", lists.settings),
        "UpdateCaseSettings": ("admin", lists.update_settings),
        "PutUnmatchedSlide": ("submit", unmatched.put),
        "ListUnmatchedSlides": ("read", unmatched.list),
        "AssignUnmatchedSlide": ("submit", unmatched.assign),
        "DeleteUnmatchedSlide": ("submit", unmatched.delete),
        "GetState": ("submit", values.get),
        "PutState": ("submit", values.put),
        "ListStates": ("submit", values.list),
        "DeleteState": ("submit", values.delete),
        "DeleteCase": ("admin", jobs.delete),
        "ListAuditRecords": ("admin", audit.list),
        "ImportModel": ("admin", models.import_file),
        "ExportModel": ("read", models.export),
        "GetModel": ("read", models.get),
        "ListModels": ("read", models.list),
        "RetireModel": ("admin", models.retire),
        "SetDefaultModel": ("admin", models.set_default),
        "GetTrainingPatch": ("read", patches.get),
        "ImportEncoder": ("admin", encoders.import_file),
        "ListEncoders": ("read", encoders.list),
        "SetDefaultEncoder": ("admin", encoders.set_default),
        "RemoveEncoder": ("admin", encoders.remove),
    }
    stopping = threading.Event()

    def start() -> None:
        scheduler.start()
        if not policy.embedded:
            repeat(Retention(store, policy).keep_up, 300, stopping)
            repeat(audit.file_lists, 60, stopping)
            repeat(lambda: migration.take_late_jobs(ledger.cases), 60, stopping)
            repeat(lambda: ledger.cases.catch_up(), 2, stopping)
            repeat(lambda: gauges.show(ledger.cases.worklist.all()), 5, stopping)

    def drain() -> None:
        stopping.set()
        scheduler.stop()

    return Service(
        DESCRIPTOR.services_by_name["GatewayService"],
        handlers={name: handler for name, (_, handler) in methods.items()},
        roles={name: role for name, (role, _) in methods.items()},
        start=start,
        drain=drain,
    )
