// A process that crashes under Wine fails the test, with its name and its backtrace.
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/**
 * Wine 8's conhost.exe leaves a read of its signal pipe pending as it ends, with the result's place on its stack. If the pipe
 * closes just then, the result overwrites a return address. Its console has closed by that time.
 */
const EXCUSED = "conhost.exe";

/** The list of processes comes first, since the debugger cannot attach to one that is already ending. */
const SCRIPT = String.raw`@echo off
C:\windows\system32\winedbg.exe --command "info proc" >C:\crashes\%1 2>&1
C:\windows\system32\winedbg.exe --auto %1 %2 >>C:\crashes\%1 2>&1
`;

const folderIn = (prefix) => join(prefix, "drive_c", "crashes");

export function recordCrashes(prefix, setValue) {
  mkdirSync(folderIn(prefix));
  writeFileSync(join(prefix, "drive_c", "crashed.bat"), SCRIPT.replaceAll("\n", "\r\n"));
  setValue("HKCU\\Software\\Wine\\WineDbg", "ShowCrashDialog", "0", "REG_DWORD");
  const key = "HKLM\\Software\\Microsoft\\Windows NT\\CurrentVersion\\AeDebug";
  setValue(key, "Debugger", "cmd /c C:\\crashed.bat %ld %ld");
}

export function expectNoCrash(prefix) {
  const crashes = readdirSync(folderIn(prefix)).map((pid) => {
    const file = join(folderIn(prefix), pid);
    const report = readFileSync(file, "utf8");
    rmSync(file);
    const listed = new RegExp(`^.${Number(pid).toString(16).padStart(8, "0")} .*'(.+)'`, "m");
    return { program: listed.exec(report)?.[1] ?? `process ${pid}`, report };
  });
  const crash = crashes.find(({ program }) => program !== EXCUSED);
  if (crash) throw new Error(`${crash.program} crashed under Wine:\n${crash.report}`);
}
