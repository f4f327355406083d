// Converting a large session, against reading it and writing as many bytes as the new session has.
import fs from "node:fs";
import { join } from "node:path";
import { convertSession, readForeignTranscript } from "threadmend";
import { writeTranscript } from "./corpus.mjs";
import { compare } from "./measure.mjs";

export async function convert(folder: string): Promise<void> {
  const [file, home] = [join(folder, "source.jsonl"), join(folder, "converted")];
  for (const kind of ["text", "images"] as const) {
    writeTranscript(file, { kind, megabytes: 100, seed: 1 });
    for (const to of ["claude", "codex"] as const) {
      const options = { to, cwd: folder, claudeDir: home, codexDir: home };
      const written = fs.readFileSync((await convertSession(file, options)).filePath);
      await compare(
        `Convert 100 MB of ${kind} for ${to}`,
        () => convertSession(file, options),
        async () => {
          await readForeignTranscript(file, { images: "keep" });
          fs.writeFileSync(join(home, "copy"), written, { flush: true });
        },
        () => fs.rmSync(join(home, "copy"), { force: true }),
      );
      fs.rmSync(home, { recursive: true });
    }
  }
}
