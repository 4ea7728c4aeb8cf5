// The number that marks a run's processes in a 64-bit resource limit, on Linux and FreeBSD. Its high half is a tag that
// names the state folder, and its low half is the run. Running processes keep it through an upgrade, so it cannot change.

/** The two highest bits of every instance's marks are 0 and 1. */
export function isMark(limit: bigint): boolean {
  return limit >> 62n === 1n;
}

export function tagOf(folderId: string): bigint {
  return (BigInt(`0x${folderId.slice(0, 8)}`) >> 2n) | (1n << 30n);
}

export function markOf(tag: bigint, run: number): bigint {
  return (tag << 32n) | BigInt(run);
}

/** The run that a limit names, if it is a mark with this tag. */
export function runIn(limit: bigint, tag: bigint): number | undefined {
  return limit >> 32n === tag ? Number(limit & 0xffff_ffffn) : undefined;
}
