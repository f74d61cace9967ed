/* Troubles of a node's archive. */
#include "cli/doctor/checks.h"

void check_archive(struct findings *findings, const char *subject, const struct table *figures)
{
    const char *trouble = table_get(figures, BYTES("archiveTrouble"));
    const char *other_copy = table_get(figures, BYTES("archiveOtherCopy"));
    if (trouble) {
        note_cause(findings, TROUBLE_ARCHIVE, subject, "its archive: %s", trouble);
        note_cure(findings, "see to that cause, and the node goes on by itself; until then the log "
                            "grows, and reads of history may fail");
    }
    if (other_copy) {
        note_cause(findings, TROUBLE_ARCHIVE, subject, "%s", other_copy);
        note_cure(findings,
                  "once that copy is gone for good, delete that folder of restore points");
    }
}

void check_same_archive(struct findings *findings, const char *subject,
                        const struct node_config *config, const char *other_name,
                        const struct node_config *other)
{
    if (strcmp(config->bucket.url, other->bucket.url) == 0)
        return;
    note_cause(findings, TROUBLE_ARCHIVE, subject,
               "its archiveUrl is not that of %s, so neither finds what the other has archived",
               other_name);
    note_cure(findings, "give every node of %s the same archiveUrl", config->node.broker_name);
}
