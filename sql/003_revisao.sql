-- Articles offered for review, articles that hold several acts, the days of the gazette that were read,
-- where a spreadsheet's values came from, and notes on classifications.
-- src/conselhos/database/backup.ts lists the tables and functions made here, to restore an older backup over them.

create table materia_revisao (
    id_dou text primary key,
    data_publicacao date not null,
    arquivo text not null,
    categoria text not null,
    titulo text not null,
    autor text not null,
    trecho text not null,
    status text not null default 'AGUARDA' check (status in ('AGUARDA', 'ACEITA', 'DESCARTADA')),
    orgao_id integer references orgao on delete cascade,
    constraint ck_materia_revisao_aceita check ((status = 'ACEITA') = (orgao_id is not null))
);

comment on table materia_revisao is 'Articles filed under another body that may be a council''s, and what was decided.';
comment on column materia_revisao.autor is 'The name or acronym of a council that the article gives as its author.';
comment on column materia_revisao.trecho is 'The title or the opening words in which that name stands.';

create table edicao (
    arquivo text not null,
    data_publicacao date not null,
    gravada_em timestamptz not null default clock_timestamp(),
    primary key (arquivo, data_publicacao)
);

comment on table edicao is 'The days of the gazette that each bronze file brought, whether or not a council published.';

insert into edicao (arquivo, data_publicacao)
select distinct
    arquivo,
    data_publicacao
from ato
where origem = 'DOU'
    and arquivo is not null
    and not sintetico;

create table ato_planilha (
    ato_id integer primary key references ato on delete cascade,
    campos jsonb not null
);

comment on table ato_planilha is 'For each field of an imported act, the header that it came from and a hash of the value.';

alter table classificacao
    add column nota text,
    add column lote text;

comment on column classificacao.lote is 'The worksheet that it was recorded from, so that recording it again adds nothing.';

alter table ato add column atos_na_materia integer not null default 1;

comment on column ato.atos_na_materia is 'How many acts the article seems to hold, by its titles. Set by a trigger.';

-- A title is a paragraph that the gazette marks as one, or that has the whole form of one, or that opens with "Nº 12".
create function contar_atos(conteudo text) returns integer
language sql
immutable
as $$
    with paragrafo as (
        select
            html ~* 'class=.?identifica' as marcado,
            btrim(regexp_replace(regexp_replace(left(html, 600), '<[^>]*>', '', 'g'), '(\s|&nbsp;)+', ' ', 'g')) as texto
        from unnest(string_to_array(conteudo, '</p>')) as html
        where html !~* '<td'
    ),

    especie (padrao) as (
        values ('^(RESOLU..O|PORTARIA|DELIBERA..O|RECOMENDA..O|MO..O|DECIS.O|DESPACHO|ATO|CONV.NIO|INSTRU..O|PARECER) ')
    )

    select greatest(
        1,
        count(distinct upper(texto)) filter (
            where (marcado and texto ~* padrao)
                or (marcado and texto ~* ' N ?[º°o.]+ ?\d' and texto !~* '^(ANEXO|AP.NDICE)')
                or (texto ~ padrao and texto ~* '^.{0,80} N ?[º°o.]+ ?\d\S*,? DE \S+ DE \S+ DE \d{4}\.?$')
        ),
        count(distinct texto) filter (where texto ~ '^N[º°] ?\d')
    )::integer
    from paragrafo
    cross join especie
$$;

create function marcar_atos_na_materia() returns trigger
language plpgsql
set search_path from current
as $$
begin
    new.atos_na_materia := contar_atos(new.conteudo);
    return new;
end
$$;

create trigger tg_ato_atos_na_materia
before insert or update of conteudo on ato
for each row
when (new.origem = 'DOU' and not new.sintetico)
execute function marcar_atos_na_materia();

update ato
set atos_na_materia = contar_atos(conteudo)
where origem = 'DOU'
    and not sintetico
    and contar_atos(conteudo) > 1;

-- Two councils of the reference list have names that any body could use, so they are known by their parents.
with superior (sigla, nome, chave) as (
    values
        ('GECEX', 'Câmara de Comércio Exterior/Comitê-Executivo de Gestão', 'camara de comercio exterior/comite executivo de gestao'),
        ('GECEX', 'CAMEX/Comitê-Executivo de Gestão', 'camex/comite executivo de gestao'),
        ('CPS', 'Presidência da República/Conselho de Participação Social', 'presidencia da republica/conselho de participacao social'),
        ('CPS', 'Presidência da República/Secretaria-Geral/Conselho de Participação Social', 'presidencia da republica/secretaria geral/conselho de participacao social')
)

insert into orgao_alias (nome, chave, status, orgao_id)
select distinct on (superior.nome)
    superior.nome,
    superior.chave,
    'RESOLVIDO',
    orgao.id
from superior
inner join orgao on orgao.sigla = superior.sigla
where not exists (select from orgao_alias where orgao_alias.chave = superior.chave)
order by
    superior.nome,
    orgao.id;
