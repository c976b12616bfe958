import { Badge } from "@mantine/core";

import { bytes, counted } from "../format";
import type { Pipeline } from "../types";

export function State({ pipeline }: { pipeline: Pipeline }) {
  if (pipeline.state === "failed") return <Badge color="red">Failed</Badge>;
  if (pipeline.state === "paused") return <Badge color="yellow">Paused</Badge>;
  if (pipeline.state === "stopped") return <Badge color="red">Stopped</Badge>;
  if (pipeline.state === "stalled") return <Badge color="yellow">Stalled</Badge>;
  if (pipeline.state === "copying" && pipeline.is_running) return <Badge color="blue">Copying</Badge>;
  if (pipeline.is_running) return <Badge color="teal">Running</Badge>;
  return <Badge color="gray">{pipeline.is_own ? "Finished" : "Not in this process"}</Badge>;
}

export const lagOf = ({ lag, slot }: Pipeline) => (lag === null ? bytes(slot?.lag_bytes) : counted(lag, "record"));
