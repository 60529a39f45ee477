# Every target sets up what it needs. `make help` lists them.
PYTHON ?= python3
BIN := .venv/bin
UV := $(or $(shell command -v uv),.tools/uv/bin/uv)
READY := .venv/ready
DATA := ../shared/data
OUT ?= out
ENCODER := .tools/default.encoder

.PHONY: help run encoder test test-encoders lint format protos bench starter nuclei-weights up down

help:
	@sed -n 's/^\([a-z-]*\):.* ## /\1\t/p' Makefile

.tools/uv/bin/uv:
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv

$(READY): pyproject.toml uv.lock | $(UV)
	UV_SYSTEM_CERTS=true $(UV) sync --quiet --frozen --compile-bytecode
	$(BIN)/python -m compileall -q src services
	touch $@

# PyTorch stays out of the project's environment, in ones that also see the project's packages.
.tools/torch/ready: PACKAGES := torch==2.13.0 transformers
.tools/timm/ready: PACKAGES := torch==2.14.1 torchvision==0.29.1 transformers timm
.tools/torch/ready .tools/timm/ready: .tools/%/ready: | $(READY)
	$(BIN)/python -m venv --clear .tools/$*
	$(BIN)/python -c "import site; print(f'import site; site.addsitedir({site.getsitepackages()[0]!r})')" \
		> "$$(echo .tools/$*/lib/*/site-packages)/secondread.pth"
	.tools/$*/bin/pip install --quiet --no-compile $(PACKAGES)
	touch $@

$(ENCODER): | .tools/torch/ready
	.tools/torch/bin/python -m secondread encoders convert --out $@

encoder: $(READY) $(ENCODER) ## Download, convert and add the default encoder
	@$(BIN)/secondread encoders add $(ENCODER)

run: $(READY) ## Analyse SLIDE=path (with MPP= and MODEL=), or train and run on generated slides
ifeq ($(NO_ENCODER)$(MODEL),)
	@$(MAKE) --silent encoder || echo "Going on without the default encoder. NO_ENCODER=1 skips this step."
endif
ifdef SLIDE
	@$(BIN)/secondread analyze "$$SLIDE" --out "$(OUT)" $${MPP:+--mpp "$$MPP"} $${MODEL:+--model "$$MODEL"}
else
	@echo "Generating a synthetic cohort and a slide. The first run also compiles, for a minute or two."
	@$(BIN)/python -m secondread.synthetic "$(OUT)/synthetic"
	@$(BIN)/secondread train "$(OUT)/synthetic/cohort.csv" --out "$(OUT)/synthetic.model"
	@$(BIN)/secondread analyze "$(OUT)/synthetic/synthetic-slide.tiff" \
		--model "$(OUT)/synthetic.model" --out "$(OUT)"
endif

test: $(READY) ## Run the tests that need no server or browser
	$(BIN)/pytest -q -rs -n auto --dist loadfile -m "not servers"

test-encoders: .tools/timm/ready ## Convert real models, with PyTorch and Hugging Face
	.tools/timm/bin/python -m pytest -q tests/encoders/conversions.py

lint: $(READY) ## Check style, types and the layers of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

format: $(READY) ## Format the code
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

protos: ## Rebuild the stubs from protos/
	$(BIN)/python -m grpc_tools.protoc -Iprotos --python_out=src --mypy_out=quiet:src \
		--plugin=protoc-gen-mypy=$(BIN)/protoc-gen-mypy protos/secondread/v1/*.proto
	$(BIN)/python -m grpc_tools.protoc -Iprotos --grpc_python_out=src --mypy_grpc_out=quiet,only_sync:src \
		--plugin=protoc-gen-mypy_grpc=$(BIN)/protoc-gen-mypy_grpc \
		$$(grep -l '^service ' protos/secondread/v1/*.proto)

bench: $(READY) $(ENCODER) ## Run the benchmarks, or those in BENCH="name ..."
	.ci/tools
	UV_SYSTEM_CERTS=true PATH="$$PWD/.tools/bin:$(dir $(abspath $(UV))):$$PATH" $(BIN)/python -m benchmarks $(BENCH)

starter: encoder ## Train the bundled model again on the public cohorts
	$(BIN)/python -m training.starter $(DATA)

nuclei-weights: .tools/torch/ready ## Train the nucleus network again; see docs/model-card-nuclei.md
	.tools/torch/bin/python -m training.nuclei --data $(DATA)

up: $(READY) ## Start MinIO, Ray, the services, the desk, the connector and Prometheus on loopback
	.ci/tools
	$(BIN)/python -m deploy.local up

down: $(READY) ## Stop them, keeping their data
	$(BIN)/python -m deploy.local down
