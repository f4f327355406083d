// A real npm registry on loopback, behind a proxy that can hide a package or reject its upload.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { put, ROOT } from "../support/files";

const TOOLS = ["verdaccio@6.8.0", "bun@1.5.0", "esbuild@0.28.2"];

/** These are large, and only these tests need them, so they are not among the package's development dependencies. */
export function installTools() {
  const folder = join(ROOT, "target/install-tools", TOOLS.join("+"));
  if (!existsSync(join(folder, "node_modules/.package-lock.json"))) {
    const args = ["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", folder, ...TOOLS];
    execFileSync("npm", args, { stdio: "inherit" });
  }
  return join(folder, "node_modules");
}

export async function startRegistry(tools, folder) {
  const socketPath = join(folder, "registry.sock");
  const config = {
    storage: join(folder, "storage"),
    listen: `unix:${socketPath}`,
    max_body_size: "100mb",
    packages: { "**": { access: "$all", publish: "$all" } },
    log: { type: "stdout", level: "warn" },
  };
  const args = [
    join(tools, "verdaccio/bin/verdaccio"),
    "--config",
    put(join(folder, "config.yaml"), JSON.stringify(config)),
  ];
  const verdaccio = spawn(process.execPath, args, {
    env: { HOME: folder },
    stdio: ["ignore", "ignore", "inherit", "ipc"],
  });
  await Promise.race([
    once(verdaccio, "message"),
    once(verdaccio, "exit").then(() => Promise.reject(new Error("no registry"))),
  ]);

  const registry = { hidden: undefined, misses: 0, rejected: undefined, uploads: [], env: undefined, stop: undefined };
  const proxy = createServer((incoming, outgoing) => {
    const { method, url: path, headers } = incoming;
    const name = decodeURIComponent(path.slice(1));
    if (method === "GET" && name === registry.hidden) {
      registry.misses++;
      return void outgoing.writeHead(404).end("{}");
    }
    if (method === "PUT" && name === registry.rejected)
      return void incoming.resume().on("end", () => outgoing.writeHead(403).end("{}"));
    const forwarded = request({ socketPath, method, path, headers }, (response) => {
      if (method === "PUT" && response.statusCode === 201) registry.uploads.push(name);
      response.pipe(outgoing.writeHead(response.statusCode, response.headers));
    });
    incoming.pipe(forwarded);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const address = `//127.0.0.1:${(proxy.address() as any).port}/`;
  // With a home of its own and no other variables, npm knows no other registry.
  put(
    join(folder, ".npmrc"),
    `registry=http:${address}\n${address}:_authToken=any\nupdate-notifier=false\naudit=false\n`,
  );
  registry.env = { HOME: folder, PATH: process.env.PATH };
  registry.stop = () => {
    proxy.closeAllConnections();
    proxy.close();
    verdaccio.kill();
  };
  return registry;
}
