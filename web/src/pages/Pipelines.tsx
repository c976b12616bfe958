import { Accordion, Alert, Group, NumberInput } from "@mantine/core";
import { Pause, Play } from "lucide-react";
import { useState } from "react";

import { route, useApi } from "../api";
import { recordsOf, Trend } from "../components/charts";
import { Figures, Loaded, Note, Page, Section } from "../components/layout";
import { OrderButton } from "../components/OrderButton";
import { lagOf, State } from "../components/pipelines";
import { Rows } from "../components/Rows";
import { TableLink } from "../components/tables";
import { ago, bytes, count, counted, duration, rounded } from "../format";
import type { Pipeline, Reading, TableState } from "../types";

function SampleRate({ name, rate, isOrdered }: { name: string; rate: number; isOrdered: boolean }) {
  const [typed, setTyped] = useState<number | string>(Number((100 * rate).toPrecision(10)));
  const path = route`pipelines/${name}/sample`;
  return (
    <>
      <Note>Keep</Note>
      <NumberInput
        aria-label="Sampling rate"
        value={typed}
        onChange={setTyped}
        min={0}
        max={100}
        suffix="%"
        size="xs"
        w={88}
      />
      <OrderButton
        path={path}
        body={{ rate: Number(typed) / 100 }}
        done={`${name} keeps ${String(typed)}%`}
        disabled={typed === ""}
      >
        Set
      </OrderButton>
      {isOrdered && (
        <OrderButton path={path} body={{ rate: null }} done={`${name} samples as configured`}>
          Reset
        </OrderButton>
      )}
    </>
  );
}

function Controls({ pipeline }: { pipeline: Pipeline }) {
  const { name, state } = pipeline;
  const rate = pipeline.sample_rate ?? pipeline.configured_sample_rate;
  if (pipeline.tables.length === 0) return null;
  return (
    <Group gap="xs">
      {rate != null && <SampleRate key={rate} name={name} rate={rate} isOrdered={pipeline.sample_rate !== null} />}
      {state === "paused" || state === "failed" ? (
        <OrderButton path={route`pipelines/${name}/resume`} done={`${name} resumes`} leftSection={<Play size={14} />}>
          Resume
        </OrderButton>
      ) : (
        <OrderButton path={route`pipelines/${name}/pause`} done={`${name} pauses`} leftSection={<Pause size={14} />}>
          Pause
        </OrderButton>
      )}
    </Group>
  );
}

function Partitions({ partitions }: Pick<Pipeline, "partitions">) {
  return (
    <Accordion variant="contained">
      <Accordion.Item value="partitions">
        <Accordion.Control fz="sm">{counted(partitions.length, "partition")}</Accordion.Control>
        <Accordion.Panel>
          <Rows
            rows={partitions}
            empty=""
            columns={[
              ["Topic", ({ topic }) => topic],
              ["Partition", ({ partition }) => partition, "right"],
              ["Next offset", ({ offset }) => count(offset), "right"],
              ["End", ({ end }) => count(end), "right"],
              ["Lag", ({ lag }) => count(lag), "right"],
            ]}
          />
        </Accordion.Panel>
      </Accordion.Item>
    </Accordion>
  );
}

function HeldTables({ tables }: { tables: TableState[] }) {
  const held = tables.filter(({ state }) => state !== "active");
  if (held.length === 0) return null;
  return (
    <Rows
      rows={held}
      empty=""
      columns={[
        ["Held table", ({ table }) => table],
        ["State", ({ state }) => state],
        ["Copied", ({ copied_share: share }) => (share === null ? "" : `${(100 * share).toFixed(0)}%`), "right"],
        ["Why", ({ reason, remedy }) => [reason, remedy].filter(Boolean).join(". ")],
      ]}
    />
  );
}

function PipelineCard({ pipeline }: { pipeline: Pipeline }) {
  const { name, slot, last_error, last_error_at, freshness_target_seconds: target } = pipeline;
  const readings = useApi<Reading[]>("activity").data ?? [];
  const title = (
    <Group gap="xs">
      {name}
      <State pipeline={pipeline} />
    </Group>
  );
  return (
    <Section title={title} aside={<Controls pipeline={pipeline} />}>
      <Group gap={6}>
        <Note>{pipeline.source} →</Note>
        {pipeline.tables.map((table) => (
          <TableLink key={table} name={table} />
        ))}
        {pipeline.tables.length === 0 && <Note>no table yet</Note>}
        {pipeline.owner && <Note>· owned by {pipeline.owner}</Note>}
      </Group>
      {last_error && (
        <Alert
          color={pipeline.state === "failed" ? "red" : "gray"}
          title={last_error_at ? `Its last error, ${ago(last_error_at)}` : "Its last error"}
        >
          {last_error}
        </Alert>
      )}
      {slot?.warning && <Alert color="yellow">{slot.warning}</Alert>}
      <HeldTables tables={pipeline.table_states} />
      {pipeline.lag_error && <Alert color="yellow">The lag is unknown: {pipeline.lag_error}</Alert>}
      {pipeline.is_own && (
        <>
          <Figures
            inline
            figures={[
              {
                label: "Freshness",
                value: duration(pipeline.freshness_seconds),
                note: `it commits within ${duration(target)}`,
              },
              {
                label: "Lag",
                value: lagOf(pipeline),
                note: slot
                  ? `its slot keeps ${bytes(slot.retained_bytes)}`
                  : pipeline.source === "files"
                    ? "not measured for files"
                    : "not committed yet",
              },
              { label: "Records", value: count(pipeline.records), note: "since this process started" },
              { label: "Commits", value: count(pipeline.commits) },
              {
                label: "Rejects",
                value: count(pipeline.rejects),
                color: pipeline.rejects > 0 ? "orange.8" : undefined,
              },
            ]}
          />
          <Trend
            readings={readings}
            series={[{ ...recordsOf(name), label: "Records a second" }]}
            format={rounded}
            h={110}
          />
        </>
      )}
      {pipeline.partitions.length > 0 && <Partitions partitions={pipeline.partitions} />}
    </Section>
  );
}

export function Pipelines() {
  return (
    <Page title="Pipelines">
      <Loaded<Pipeline[]> path="pipelines">
        {(pipelines) =>
          pipelines.length === 0 ? (
            <Note>There is no pipeline. Add a [[pipeline]] to meltrun.toml.</Note>
          ) : (
            pipelines.map((pipeline) => <PipelineCard key={pipeline.name} pipeline={pipeline} />)
          )
        }
      </Loaded>
    </Page>
  );
}
