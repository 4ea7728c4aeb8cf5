// A QEMU guest with a kernel of its own, for what a test must not do to this machine. It sees this machine's
// files read-only, has no network, and is driven through a shell on its second serial port.
import { execFileSync, spawn } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { cannotRun, needProgram } from "./programs.ts";
import { ROOT } from "./project.ts";
import { until } from "./until.ts";

/** scripts/fetch-kernel.sh puts it there. */
const KERNEL = join(ROOT, ".ci/tools/kernel");
/** In the order that they need each other. A kernel may have some built in. */
const MODULES =
  "virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci netfs fscache 9pnet 9pnet_virtio 9p";
/** Emulation is slow, and slower beside other tests. */
export const GUEST_PATIENCE_MS = 400_000;

const SHELL = `echo ready; while read -r line; do
  TMPDIR=/mnt PATH=/usr/sbin:/usr/bin:/sbin:/bin sh -c "$(echo "$line" | base64 -d)" >/mnt/reply 2>&1 </dev/null
  echo "$? $(base64 -w0 /mnt/reply)"; rm /mnt/reply
done`;

/** An empty /etc/systemd and a target of our own keep this machine's services from starting in the guest. */
const BOOT_SYSTEMD = `
for folder in run etc/systemd var/log; do mount -t tmpfs -o mode=755 tmpfs /host/$folder; done
mkdir -p /host/etc/systemd/system /host/run/none
cp /shell /host/run/shell
cd /host/etc/systemd/system
for unit in sysinit.target basic.target network-online.target; do echo "[Unit]" >$unit; done
for unit in /host/lib/systemd/system/*.wants /host/lib/systemd/system-generators; do mount --bind /host/run/none $unit; done
printf '[Service]\\nExecStart=/bin/sh -c "sh /run/shell </dev/ttyS1 >/dev/ttyS1"\\n' >shell.service
exec switch_root /host /lib/systemd/systemd --unit=shell.service`;

const MOUNTS = `#!/busybox sh
/busybox mkdir /bin /host
/busybox --install -s /bin
for module in ${MODULES}; do [ -e /modules/$module.ko ] && insmod /modules/$module.ko; done
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=524288 host /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs dev /host/dev
mount -t cgroup2 -o nsdelegate cgroup2 /host/sys/fs/cgroup
mount -t tmpfs -o mode=1777 tmpfs /host/mnt
ip link set lo up
stty -F /host/dev/ttyS1 raw -echo
`;

/** Boots a guest that ends with the test. Only /mnt is writable in it, and with `systemd` as pid 1, its folders. */
export async function bootGuest(context, { systemd = false } = {}) {
  const [qemu, busybox, cpio] = ["qemu-system-x86_64", "busybox", "cpio"].map((name) =>
    needProgram(context, name),
  );
  if (process.arch !== "x64") cannotRun(context, "the guest runs this machine's programs, and is x86-64");
  if (!existsSync(join(KERNEL, "vmlinuz")))
    cannotRun(context, "there is no kernel; run scripts/fetch-kernel.sh");
  const folder = mkdtempSync(join(tmpdir(), "heartwood-guest-"));
  const [files, initrd, consoleLog] = ["files", "initrd", "console"].map((name) => join(folder, name));
  mkdirSync(files);
  cpSync(busybox, join(files, "busybox"), { dereference: true });
  cpSync(join(KERNEL, "modules"), join(files, "modules"), { recursive: true });
  const start = systemd
    ? BOOT_SYSTEMD
    : 'chroot /host /bin/sh -c "$(cat /shell)" </host/dev/ttyS1 >/host/dev/ttyS1';
  writeFileSync(join(files, "shell"), SHELL);
  writeFileSync(join(files, "init"), `${MOUNTS}${start}\n`, { mode: 0o755 });
  execFileSync("sh", ["-c", 'find . | "$0" --quiet -o -H newc > "$1"', cpio, initrd], { cwd: files });

  const args = [
    ...["-accel", "tcg", "-m", "2048"],
    ...["-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"],
    // Its clock follows the instructions that it runs, so a busy host makes nothing in it time out.
    ...["-icount", "shift=2"],
    ...["-kernel", join(KERNEL, "vmlinuz"), "-initrd", initrd],
    ...["-append", "console=ttyS0 quiet panic=-1 mitigations=off"],
    ...["-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"],
    ...["-serial", `file:${consoleLog}`, "-serial", "stdio"],
    ...["-chardev", "socket,id=monitor,fd=3", "-mon", "monitor"],
  ];
  const machine = spawn(qemu, args, { stdio: ["pipe", "pipe", "pipe", "pipe"] });
  // With -icount, QEMU 7.2 can fall asleep with an idle guest and miss its next timer. Any input wakes it.
  const monitor = machine.stdio[3].resume().on("error", () => {});
  const waking = setInterval(() => monitor.write("\n"), 200);
  let output = "";
  let errors = "";
  machine.stdout.setEncoding("latin1").on("data", (text) => {
    output += text;
  });
  machine.stderr.setEncoding("utf8").on("data", (text) => {
    errors += text;
  });
  const ended = new Promise((resolve) => machine.on("close", resolve));
  onTestFinished(async () => {
    clearInterval(waking);
    machine.kill("SIGKILL");
    await ended;
    rmSync(folder, { recursive: true, force: true });
  });

  const nextLine = async () => {
    await until(
      "the guest answers",
      () => output.includes("\n") || machine.exitCode !== null || machine.signalCode !== null,
      GUEST_PATIENCE_MS,
    );
    const [line, ...rest] = output.split("\n");
    if (rest.length === 0)
      throw new Error(
        `The guest has ended:\n${errors}${existsSync(consoleLog) ? readFileSync(consoleLog) : ""}`,
      );
    output = rest.join("\n");
    return line;
  };
  await nextLine();

  /** Runs a script as root, one at a time, and returns its output. Throws if it fails. */
  const sh = async (script) => {
    machine.stdin.write(`${Buffer.from(script).toString("base64")}\n`);
    const [code, encoded] = (await nextLine()).split(" ");
    const text = Buffer.from(encoded, "base64").toString().trimEnd();
    if (code !== "0") throw new Error(`${script}\nexited with ${code}:\n${text}`);
    return text;
  };
  return { sh, write: (file, text) => sh(`cat > ${file} <<'END_OF_FILE'\n${text}\nEND_OF_FILE`) };
}
