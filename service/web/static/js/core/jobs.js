// Follows jobs. EventSource cannot send the key, so the stream is read with fetch.

import { call, listAll, request } from "./api.js";
import { ApiError, forPeople } from "./problems.js";

const RECONNECT_MS = 1000;
const POLL_MS = 2000;
// Well inside the minute after which proxies drop a silent request.
const WAIT_SECONDS = 20;

export const isFinished = (job) => !["queued", "running"].includes(job.status);
export const cancelJob = (id) => call(`v1/jobs/${id}/cancel`, { method: "POST" });
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Running jobs of every kind, and then queued ones in the order that they will run. */
export async function unfinishedJobs(options) {
  // In this order, a job that starts meanwhile is not missed.
  const queued = await listAll("v1/jobs", options, { status: "queued" });
  const running = await listAll("v1/jobs", options, { status: "running" });
  return [...running, ...queued.reverse().filter((job) => !running.some(({ id }) => id === job.id))];
}

/** For a job that nobody waits for any more. It may have ended already. */
export const abandonJob = (id) => cancelJob(id).catch(() => null);

/** Calls `refresh(options)` every few seconds while the tab is in view. One that fails is skipped. */
export async function poll(refresh, signal) {
  for (await pause(POLL_MS); !signal.aborted; await pause(POLL_MS)) {
    if (!document.hidden) await refresh({ signal, isBackground: true }).catch(() => null);
  }
}

async function* readEvents(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const fields = Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/s)));
      if (fields.data) yield { ...fields, data: JSON.parse(fields.data) };
    }
  }
}

/**
 * Calls the `status`, `progress` and `epoch` handlers until the job ends, and resolves to the finished job.
 * A broken stream calls `interrupted`, and resumes after the last epoch.
 */
export async function followJob(id, signal, handlers = {}) {
  let lastEpoch = "0";
  for (;;) {
    try {
      const reply = await request(`v1/jobs/${id}/events`, {
        signal,
        headers: { "Last-Event-ID": lastEpoch },
      });
      for await (const { event, data, id: epoch } of readEvents(reply)) {
        lastEpoch = epoch ?? lastEpoch;
        handlers[event]?.(data);
        if (event === "status" && isFinished(data)) return data;
      }
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof ApiError && error.status >= 400 && error.status < 500 && error.code !== "busy")
        throw error;
    }
    handlers.interrupted?.();
    await pause(RECONNECT_MS);
  }
}

export function resultOf(job) {
  if (job.status !== "succeeded") throw new Error(forPeople(job.error ?? "The job was cancelled."));
  return job.result;
}

/** A route's Response, whether it comes at once or through a job. The signal cancels the job. */
export async function work(path, body, signal, mediaType = "application/json") {
  const headers = { Accept: mediaType };
  const reply = await request(path, {
    body,
    signal,
    headers: { ...headers, Prefer: `wait=${WAIT_SECONDS}` },
  });
  if (reply.status !== 202) return reply;
  const { id } = await reply.json();
  const job = await followJob(id, signal).catch((error) => {
    abandonJob(id);
    throw error;
  });
  resultOf(job);
  return request(`v1/jobs/${id}/result`, { signal, headers });
}

export const answer = async (path, body, signal) => (await work(path, body, signal)).json();
