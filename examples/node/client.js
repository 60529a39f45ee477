// Sends one slide to a gateway, waits for the verdict, and saves the report as a zip.
//
//   node client.js SLIDE ACCESSION
//
// It reads SECONDREAD_SERVER, SECONDREAD_TOKEN and SECONDREAD_CA_FILE, and the files in protos/.

import { createHash, randomUUID } from "node:crypto";
import { createReadStream, createWriteStream, readFileSync, statSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

const MIB = 1 << 20;
const PASSING = [grpc.status.UNAVAILABLE, grpc.status.RESOURCE_EXHAUSTED];

function connect({ SECONDREAD_SERVER, SECONDREAD_TOKEN, SECONDREAD_CA_FILE }) {
  const definition = loadSync("secondread/v1/gateway.proto", {
    includeDirs: [fileURLToPath(new URL("../../protos", import.meta.url))],
    longs: Number,
    enums: String,
    defaults: true,
  });
  const { GatewayService } = grpc.loadPackageDefinition(definition).secondread.v1;
  const bearer = new grpc.Metadata();
  bearer.set("authorization", `Bearer ${SECONDREAD_TOKEN}`);
  const credentials = grpc.credentials.combineChannelCredentials(
    grpc.credentials.createSsl(SECONDREAD_CA_FILE ? readFileSync(SECONDREAD_CA_FILE) : null),
    grpc.credentials.createFromMetadataGenerator((_, give) => give(null, bearer)),
  );
  return new GatewayService(SECONDREAD_SERVER, credentials, {
    "grpc.max_receive_message_length": 512 * MIB,
  });
}

const gateway = connect(process.env);
const call = (method, request) => promisify(gateway[method]).call(gateway, request);

// Every step can be done twice, so a restart or a full queue is met by trying again.
async function patiently(attempt) {
  for (let pauseMs = 500; ; pauseMs *= 2) {
    try {
      return await attempt();
    } catch (error) {
      if (!PASSING.includes(error.code) || pauseMs > 30_000) throw error;
      await sleep(pauseMs);
    }
  }
}

async function hashOf(path) {
  const hash = createHash("sha256");
  for await (const data of createReadStream(path)) hash.update(data);
  return hash.digest("hex");
}

async function upload(path, sha256) {
  const status = await call("GetUpload", { sha256 });
  if (status.complete) return status;
  const offset = status.receivedBytes;
  async function* requests() {
    yield { sha256, fileSizes: [statSync(path).size], offset };
    for await (const data of createReadStream(path, { start: offset, highWaterMark: MIB })) {
      yield { data };
    }
  }
  return new Promise((resolve, reject) => {
    const stream = gateway.UploadSlide((error, done) => (error ? reject(error) : resolve(done)));
    pipeline(requests, stream).catch(reject);
  });
}

async function watch(id) {
  let latest;
  for await (const job of gateway.WatchJob({ id })) latest = job;
  return latest;
}

function download(id, path) {
  const chunks = gateway.FetchReport({ id });
  return pipeline(chunks.map((chunk) => chunk.data), createWriteStream(path));
}

async function main(path, accession) {
  if (!accession) throw new Error("Usage: node client.js SLIDE ACCESSION");
  const sha256 = await hashOf(path);
  await patiently(() => upload(path, sha256));

  const spec = { accession, analysis: { slides: [{ sha256, slideId: "A1" }] } };
  const request = { requestId: randomUUID(), spec };
  const { id } = await patiently(() => call("SubmitJob", request));
  const job = await patiently(() => watch(id));
  if (job.state !== "SUCCEEDED") throw new Error(job.error?.message ?? job.state);

  const { status, label, reasons, slides } = job.result;
  if (!slides[0].error) await patiently(() => download(id, `${id}.zip`));
  console.log(JSON.stringify({ id, accession: job.accession, status, label, reasons }, null, 1));
}

try {
  await main(...process.argv.slice(2));
} catch (error) {
  console.error(error.details ?? error.message);
  process.exitCode = 1;
} finally {
  gateway.close();
}
