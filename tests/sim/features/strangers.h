#pragma once

void a_connection_past_the_limit_is_served_only_at_a_safe_offset(void **state);
void a_consumer_that_found_no_room_is_still_sent_back(void **state);
void no_deletion_is_forgotten_however_many_follow(void **state);
void a_start_sends_back_late_strangers_and_undoes_no_seek(void **state);
void a_new_log_sends_back_the_consumers_of_an_earlier_one(void **state);
void a_commit_before_the_heartbeat_does_not_make_a_group_a_stranger(void **state);
void a_strangers_commit_hides_nothing_from_the_next_member(void **state);
void a_pull_before_the_heartbeat_vouches_for_nobody(void **state);
void a_pull_consumer_that_ran_before_the_start_is_not_seeking(void **state);
void a_full_map_trusts_no_stranger_and_forgets_only_those_that_left(void **state);
void a_late_heartbeat_sends_nobody_back_a_second_time(void **state);
