// Drives the agent with the protocol's TypeScript SDK, and prints what it saw as JSON.
// Usage: node client.mjs PROJECT COMMAND...
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";

const [cwd, program, ...args] = process.argv.slice(2);
const { agent: asks, client: hears } = acp.methods;
const report = { exits: [] };
let updates = [];
let onUpdate = () => {};

async function withAgent(work) {
  const child = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(child, "exit");
  await acp
    .client({ name: "test" })
    .onNotification(hears.session.update, ({ params }) => {
      updates.push(params.update);
      onUpdate(params.update);
    })
    .onRequest(hears.session.requestPermission, ({ params }) => {
      report.permission = params.toolCall;
      report.whenAsked = readFileSync(`${cwd}/cart.py`, "utf8");
      const { optionId } = params.options.find((option) => option.kind === "allow_once");
      return { outcome: { outcome: "selected", optionId } };
    })
    .connectWith(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)), async (agent) => {
      report.initialized = await agent.request(asks.initialize, { protocolVersion: acp.PROTOCOL_VERSION });
      await work(agent);
    });
  child.stdin.end();
  report.exits.push((await exited)[0]);
}

async function step(name, request) {
  updates = [];
  report[name] = { result: await request, updates };
}

const say = (agent, sessionId, text) =>
  agent.request(asks.session.prompt, { sessionId, prompt: [{ type: "text", text }] });

await withAgent(async (agent) => {
  const { sessionId } = await agent.request(asks.session.new, { cwd, mcpServers: [] });
  onUpdate = (update) => update.kind === "execute" && agent.notify(asks.session.cancel, { sessionId });
  await step("cancelled", say(agent, sessionId, "wait a while"));
  onUpdate = () => {};
  await step("fixed", say(agent, sessionId, "fix the failing test"));
});

await withAgent(async (agent) => {
  const [{ sessionId }] = (await agent.request(asks.session.list, { cwd })).sessions;
  await step("loaded", agent.request(asks.session.load, { sessionId, cwd, mcpServers: [] }));
  await step("continued", say(agent, sessionId, "why?"));
});

console.log(JSON.stringify(report));
