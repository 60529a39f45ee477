"""The gateway's methods, each with the role that it needs."""

import threading
from functools import partial

from secondread.serving.service import Handler, Service, Site
from secondread.v1.gateway_pb2 import DESCRIPTOR
from secondread_gateway.api.audit import Audit
from secondread_gateway.api.jobs import Jobs
from secondread_gateway.api.models import Encoders, Models
from secondread_gateway.api.slides import Slides
from secondread_gateway.jobs import retention
from secondread_gateway.jobs.ledger import Ledger
from secondread_gateway.jobs.scheduler import Scheduler
from secondread_gateway.models.registry import Registry
from secondread_gateway.models.training_patches import TrainingPatches
from secondread_gateway.pipeline.dispatch import perform


def build(site: Site) -> Service:
    registry = Registry(site.store)
    ledger = Ledger(site.store, registry, site.policy.lease_s)
    scheduler = Scheduler(site, ledger, partial(perform, ledger, registry))
    audit = Audit(site.store, ledger.hashes)
    slides = Slides(site.store, site.workspace.buckets, audit)
    jobs = Jobs(site, ledger, scheduler, registry, audit)
    models = Models(site.store, registry, audit)
    encoders = Encoders(registry.encoders, audit)
    patches = TrainingPatches(site.workspace, ledger, registry, audit)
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
        "FetchArtefact": ("read", jobs.fetch),
        "GetDiagnosticReport": ("read", jobs.report),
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
        if not site.policy.embedded:
            upkeep = partial(retention.keep_up, site.store, site.policy, stopping)
            threading.Thread(target=upkeep, daemon=True).start()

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
