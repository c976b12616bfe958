import { Alert, Button, Group, Paper, Text, Textarea } from "@mantine/core";
import { getHotkeyHandler, useSessionStorage } from "@mantine/hooks";
import { Play } from "lucide-react";
import useSWRMutation from "swr/mutation";

import { request } from "../api";
import { Note, Page, Section } from "../components/layout";
import { type Column, Rows } from "../components/Rows";
import { bytes, counted, dollars, duration } from "../format";
import type { Answer } from "../types";

function Result({ answer }: { answer: Answer }) {
  const columns = answer.columns.map(({ name, type }, at): Column<Answer["rows"][0]> => {
    const heading = (
      <>
        <Text size="sm" fw={600} c="bright">
          {name}
        </Text>
        <Text size="xs">{type}</Text>
      </>
    );
    const cell = (row: (string | null)[]) => (
      <Text size="sm" ff="monospace" c={row[at] === null ? "dimmed" : undefined} style={{ whiteSpace: "pre" }}>
        {row[at] ?? "NULL"}
      </Text>
    );
    return [heading, cell, /^(int|long|float|double|decimal)/.test(type) ? "right" : undefined];
  });
  return (
    <Section
      title={(answer.is_truncated ? "Only the first " : "") + counted(answer.rows.length, "row")}
      aside={
        <Note>
          {duration(answer.seconds)}, {bytes(answer.usage.bytes_read)} read, about {dollars(answer.usd)}
        </Note>
      }
    >
      {answer.notices.map((notice) => (
        <Alert key={notice} color="yellow" mb="sm">
          {notice}
        </Alert>
      ))}
      <Rows rows={answer.rows} columns={columns} empty="No row matches." />
    </Section>
  );
}

export function Console() {
  const [query, setQuery] = useSessionStorage({ key: "meltrun.query", defaultValue: "show tables" });
  const { data, error, isMutating, trigger } = useSWRMutation<Answer, Error>("sql", () =>
    request<Answer>("sql", { query }),
  );
  const run = () => void trigger(null, { throwOnError: false });
  return (
    <Page title="SQL">
      <Paper>
        <Textarea
          aria-label="Query"
          autosize
          minRows={5}
          maxRows={20}
          spellCheck={false}
          styles={{ input: { fontFamily: "var(--mantine-font-family-monospace)" } }}
          value={query}
          onChange={(event) => setQuery(event.currentTarget.value)}
          onKeyDown={getHotkeyHandler([["mod+Enter", run]])}
        />
        <Group justify="space-between" mt="sm">
          <Note>DuckDB&apos;s dialect, and it only reads. Ctrl+Enter runs it too.</Note>
          <Button onClick={run} loading={isMutating} leftSection={<Play size={14} />}>
            Run
          </Button>
        </Group>
      </Paper>
      {error ? (
        <Alert color="red" ff="monospace" style={{ whiteSpace: "pre-wrap" }}>
          {error.message}
        </Alert>
      ) : (
        data && <Result answer={data} />
      )}
    </Page>
  );
}
