// Compiled by public-types.test.ts, never run. Each line fails to compile if a program written for the release would.
import type * as Now from "../../dist/lib/index.js";
import type * as Then from "../fixtures/public-types/600ece3/index.js";

type Callable = (...args: never[]) => unknown;
type Opaque = string | number | boolean | null | undefined | AbortSignal | { _zod: unknown };

/** The path of every field that can be reached from `T`, through unions, lists, arguments and results. */
type Paths<T, At extends string = ""> = unknown extends T
  ? never
  : T extends Opaque
    ? never
    : T extends Callable
      ? Paths<Parameters<T>[number], `${At}(argument)`> | Paths<ReturnType<T>, `${At}()`>
      : T extends Promise<infer Inner> | readonly (infer Inner)[]
        ? Paths<Inner, At>
        : Fields<T, T extends { type: infer Kind extends string } ? `${At}<${Kind}>` : At>;
type Fields<T, At extends string> = {
  [Key in keyof T & string]-?: string extends Key ? never : `${At}.${Key}` | Paths<T[Key], `${At}.${Key}`>;
}[keyof T & string];

/** The compiler's message names the fields that were lost. */
type NoneOf<Lost extends never> = Lost;
type Lost<Old, New> = Exclude<Paths<Old>, Paths<New>>;
type Fits<Value extends Slot, Slot> = [Value, Slot];

export type EveryFieldIsStillThere = NoneOf<
  Lost<typeof Then, typeof Now> | Lost<Then.Command, Now.Command> | Lost<Then.Denial, Now.Denial>
>;

export type WhatProgramsPassIsStillTaken = [
  Fits<Then.AgentOptions, Now.AgentOptions>,
  Fits<Then.InvokeOptions, Now.InvokeOptions>,
  Fits<Then.ConnectionOptions, Now.ConnectionOptions>,
  Fits<Then.Access, Now.Access>,
  Fits<Then.Approval, Now.Approval>,
  Fits<Then.Command, Now.Command>,
  Fits<Then.Extension, Now.Extension>,
  Fits<Then.PermissionMode, Now.PermissionMode>,
  Fits<Then.Tool, Now.Tool>,
  Fits<Then.ToolResult, Now.ToolResult>,
];

export type WhatProgramsGetStillFits = [
  Fits<typeof Now, typeof Then>,
  Fits<Now.Access, Then.Access>,
  Fits<Now.Agent, Then.Agent>,
  Fits<Now.AgentEvent, Then.AgentEvent>,
  Fits<Now.ApprovalRequest, Then.ApprovalRequest>,
  Fits<Now.ConnectionResult, Then.ConnectionResult>,
  Fits<Now.Context, Then.Context>,
  Fits<Now.Denial, Then.Denial>,
  Fits<Now.InvokeResult, Then.InvokeResult>,
  Fits<Now.ToolContext, Then.ToolContext>,
  Fits<Now.ToolResult, Then.ToolResult>,
  Fits<Now.TurnResult, Then.TurnResult>,
];
