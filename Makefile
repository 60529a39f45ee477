BIN := .venv/bin

.PHONY: protos
protos:
	$(BIN)/python -m grpc_tools.protoc -Iprotos --python_out=src --mypy_out=quiet:src \
		--plugin=protoc-gen-mypy=$(BIN)/protoc-gen-mypy protos/secondread/v1/*.proto
	$(BIN)/python -m grpc_tools.protoc -Iprotos --grpc_python_out=src --mypy_grpc_out=quiet,only_sync:src \
		--plugin=protoc-gen-mypy_grpc=$(BIN)/protoc-gen-mypy_grpc \
		$$(grep -l '^service ' protos/secondread/v1/*.proto)
