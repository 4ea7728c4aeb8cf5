import { LossReason } from "../../../gen/heartwood/supervisor/v1/messages_pb.ts";
import { messageOf } from "../../../lib/errors.ts";
import { type SqlValue, type Statement, transaction } from "../../../lib/storage/database.ts";
import { DatabaseFile } from "../../../lib/storage/database-file.ts";

const MIGRATIONS = [
  `CREATE TABLE commands (
     sequence INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, path TEXT NOT NULL, command TEXT NOT NULL,
     source TEXT NOT NULL, message BLOB
   );
   CREATE TABLE losses (
     path TEXT NOT NULL, reason INTEGER NOT NULL, count INTEGER NOT NULL, command TEXT NOT NULL, source TEXT NOT NULL,
     PRIMARY KEY (path, reason)
   )`,
];

const LOSSES_AT_ONCE = 100;

export interface StoredCommand {
  readonly id: string;
  readonly path: string;
  /** Its name. */
  readonly command: string;
  readonly source: string;
  /** The whole IPCMessage. */
  readonly message: Uint8Array;
}

/** One child's commands that were lost for one reason. `command` and `source` are the latest one's. */
export interface Loss extends Pick<StoredCommand, "path" | "command" | "source"> {
  readonly reason: LossReason;
  readonly count: number;
}

type Write = readonly [sql: string, ...values: SqlValue[]];

/** Turns the commands that meet the condition, which may use ?1, into losses. */
function losing(condition: string, value: SqlValue, reason: LossReason): Write[] {
  return [
    [
      `INSERT INTO losses SELECT path, ?2, 1, command, source FROM commands WHERE ${condition} ORDER BY sequence
       ON CONFLICT DO UPDATE SET count = count + 1, command = excluded.command, source = excluded.source`,
      value,
      reason,
    ],
    [`DELETE FROM commands WHERE ${condition}`, value],
  ];
}

/**
 * Holds each one-way command from its confirmation until it is answered, or its loss is in the journal. A row loses its
 * `message` when the command is handed over, so that no later gateway can deliver it again. The file is made for the
 * first command. Only `add` throws: other writes wait for a disk that has room, and no new command is taken until then.
 */
export class CommandStore {
  readonly #file: string;
  readonly #onWaiting: (message: Uint8Array) => void;
  readonly #onReplaced: () => void;
  readonly #statements = new Map<string, Statement>();
  #database: DatabaseFile | undefined;
  #unwritten: Write[] = [];

  /** `onWaiting` is given what an earlier gateway had not delivered, oldest first, when the file is opened. */
  constructor(file: string, onWaiting: (message: Uint8Array) => void, onReplaced: () => void) {
    this.#onReplaced = onReplaced;
    this.#file = file;
    this.#onWaiting = onWaiting;
  }

  /** Takes up what an earlier gateway left. Returns the problem if that cannot be read. */
  recover(): string | undefined {
    try {
      if (DatabaseFile.hasExisted(this.#file)) this.#open();
    } catch (error) {
      return messageOf(error);
    }
    return undefined;
  }

  add({ id, path, command, source, message }: StoredCommand): void {
    this.#commit(["INSERT INTO commands VALUES (NULL, ?, ?, ?, ?, ?)", id, path, command, source, message]);
  }

  noteDelivered(id: string): void {
    this.#write(["UPDATE commands SET message = NULL WHERE id = ?", id]);
  }

  remove(id: string): void {
    this.#write(["DELETE FROM commands WHERE id = ?", id]);
  }

  noteLost(id: string, reason: LossReason): void {
    this.#write(...losing("id = ?1", id, reason));
  }

  /** Some of the losses that are not yet in the journal. Throws while earlier writes cannot be made. */
  losses(): Loss[] {
    if (!this.#database) return [];
    if (this.#unwritten.length > 0) this.#commit();
    return this.#database.prepare<Loss>("SELECT * FROM losses ORDER BY rowid LIMIT ?").all(LOSSES_AT_ONCE);
  }

  noteRecorded(losses: readonly Loss[]): void {
    const sql = "UPDATE losses SET count = count - ? WHERE path = ? AND reason = ?";
    const counted = losses.map(({ count, path, reason }): Write => [sql, count, path, reason]);
    this.#write(...counted, ["DELETE FROM losses WHERE count <= 0"]);
  }

  get isBehind(): boolean {
    return this.#unwritten.length > 0;
  }

  close(): void {
    if (this.isBehind) this.#write();
    this.#database?.close();
  }

  #open(): DatabaseFile {
    if (this.#database) return this.#database;
    const database = new DatabaseFile(this.#file, { migrations: MIGRATIONS, holds: "one-way commands" });
    let waiting: { message: Uint8Array }[];
    try {
      // A command that was confirmed must outlast a power cut, and one that was delivered must not come again after it.
      database.exec("PRAGMA synchronous = FULL");
      const sql = "SELECT message FROM commands WHERE message IS NOT NULL ORDER BY sequence";
      waiting = database.prepare<{ message: Uint8Array }>(sql).all();
    } catch (error) {
      database.close();
      throw error;
    }
    this.#database = database;
    database.watch(this.#onReplaced);
    this.#write(...losing("message IS ?1", null, LossReason.GATEWAY_ENDED));
    for (const { message } of waiting) this.#onWaiting(message);
    return database;
  }

  #write(...writes: Write[]): void {
    this.#unwritten.push(...writes);
    try {
      this.#commit();
    } catch {
      // They are tried again with the next write.
    }
  }

  #commit(...more: Write[]): void {
    const database = this.#open();
    try {
      transaction(database, () => {
        for (const [sql, ...values] of [...this.#unwritten, ...more]) {
          const statement = this.#statements.get(sql) ?? database.prepare(sql);
          this.#statements.set(sql, statement);
          statement.run(...values);
        }
      });
    } catch (error) {
      // A statement that failed may repeat its error when it is next reset.
      this.#statements.clear();
      throw error;
    }
    this.#unwritten = [];
  }
}
